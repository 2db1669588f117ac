/* The loop that gives each of the watcher's parts its turn. None takes long. */
#include "relay/watch/worker.h"

#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/watch/ask.h"
#include "relay/watch/delivery.h"
#include "relay/watch/pruning.h"
#include "relay/watch/removal.h"
#include "relay/watch/watcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define ROOM_RETRY (250 * MILLISECOND)
#define DELIVERY_EVERY (100 * MILLISECOND)
#define DELIVERY_EVERY_IDLE SECOND
enum { BACKLOG_LONG = 1000 };

static void take_resends(watcher *job)
{
    char path[PQ_ID_MAX + 1];
    while (read(job->ledger_fd, path, sizeof path) > 0)
        continue;
    while (ledger_take_resend(job->tree.records, path)) {
        log_info("sending %s/%s again", job->tree.options->directory, path);
        discover_revisit(&job->finding, path);
    }
}

static int64_t next_due(const watcher *job)
{
    return intake_large_file(job->work) ? 0 : pending_next_due(&job->tree.waiting);
}

static pq_status insert_files(watcher *job, int64_t *next, pq_error *error)
{
    int64_t now = clock_steady();
    pq_status status = PQ_END;
    if (ledger_is_at_limit(job->tree.records))
        return PQ_OK;
    if (now < next_due(job)) {
        job->full_since = job->next_try = 0;
    } else if (now >= job->next_try) {
        if (job->full_since)
            pq_events_arm(job->room);
        status = intake_step(job->work, &job->newest, error);
        job->next_try = status == PQ_BUSY && job->full_since ? now + ROOM_RETRY : 0;
    }
    if (status == PQ_OK)
        job->full_since = 0;
    if (status == PQ_BUSY && !job->full_since)
        job->full_since = now;
    *next = MIN(*next, MAX(next_due(job), job->next_try));
    return status == PQ_END || status == PQ_BUSY || status == PQ_INTERRUPTED ? PQ_OK : status;
}

/* Behind a backlog, deliveries are mostly left to be noted with their receipts. */
static void note_durable(watcher *job, uint64_t seq)
{
    ledger_set_durable(job->tree.records, job->ticket.durable.seq = seq);
    bool behind = pending_backlog(&job->tree.waiting) > BACKLOG_LONG;
    job->delivery_pause = behind ? DELIVERY_EVERY_IDLE : DELIVERY_EVERY;
    job->next_delivery = MIN(job->next_delivery, clock_steady() + job->delivery_pause);
}

static void tell_large_file(watcher *job)
{
    large_file *large = intake_large_file(job->work);
    if (large_file_is_cut(large))
        large_file_note_sync(large, job->ticket.durable.seq, job->ticket.syncing.seq);
}

static pq_status keep_syncing(watcher *job, bool ended, pq_error *error)
{
    pq *queue = job->tree.self->queue;
    pq_status status = ended ? pq_sync_finish(queue, error) : PQ_OK;
    if (status != PQ_OK)
        return status == PQ_AGAIN ? PQ_OK : status;
    if (pq_ticket_redeem(queue, &job->ticket))
        note_durable(job, job->ticket.durable.seq);
    status = pq_ticket_renew(queue, &job->ticket, &(pq_position){.seq = job->newest}, error);
    tell_large_file(job);
    return status;
}

static pq_status follow_up(watcher *job, int64_t *next, pq_error *error)
{
    int64_t now = clock_steady(), wall = clock_wall();
    if (now >= job->next_delivery) {
        pq_status status = delivery_step(&job->tree, job->ticket.durable.seq, error);
        if (status != PQ_OK && status != PQ_AGAIN && status != PQ_END)
            return status;
        job->delivery_pause = MIN(job->delivery_pause * 9 / 8, DELIVERY_EVERY_IDLE);
        job->next_delivery = status == PQ_END     ? INT64_MAX
                             : status == PQ_AGAIN ? now
                                                  : now + job->delivery_pause;
    }
    *next = MIN(*next, job->next_delivery);
    if (job->finding.missing)
        return PQ_OK;
    int64_t next_confirming = confirm_step(job->confirming, job->rung, job->ticket.durable.seq);
    *next = MIN(*next, next_confirming);
    job->rung = false;
    if (wall >= job->next_removal || job->next_removal - wall > SECOND) /* one may be due sooner */
        job->next_removal = removal_step(&job->tree, job->confirming);
    if (wall >= job->next_pruning || job->tree.seeing_since == INT64_MAX)
        job->next_pruning = pruning_step(&job->tree);
    *next = MIN(*next, now + MIN(MIN(job->next_removal, job->next_pruning) - wall, HOUR));
    return PQ_OK;
}

static pq_status await(watcher *job, int64_t until, pq_error *error)
{
    enum { SYNC, ROOM, LEDGER, RECEIPTS, EVENTS, SIGNALS };
    struct pollfd fds[] = {
        [SYNC] = {job->sync_fd, POLLIN, 0},
        [ROOM] = {job->next_try ? pq_events_fd(job->room) : -1, POLLIN, 0},
        [LEDGER] = {job->ledger_fd, POLLIN, 0},
        [RECEIPTS] = {job->finding.missing ? -1 : confirm_fd(job->confirming), POLLIN, 0},
        [EVENTS] = {discover_fd(&job->finding), POLLIN, 0},
        [SIGNALS] = {job->tree.self->signal_fd, POLLIN, 0}};
    int64_t wait = MAX(until - clock_steady(), 0);
    job->tree.self->row->busy_since = 0;
    ppoll(fds, COUNT_OF(fds), &(struct timespec){wait / SECOND, wait % SECOND * 1000}, NULL);
    job->tree.self->row->busy_since = (uint64_t)clock_steady();
    if (job->next_try && (fds[ROOM].revents || fds[SYNC].revents))
        job->next_try = 1;
    job->rung |= fds[RECEIPTS].revents != 0;
    if (fds[LEDGER].revents)
        take_resends(job);
    return fds[SYNC].revents ? keep_syncing(job, true, error) : PQ_OK;
}

static pq_status take_turn(watcher *job, pq_error *error)
{
    int64_t next = discover_step(&job->finding);
    pq_status status = insert_files(job, &next, error);
    if (status == PQ_OK)
        status = keep_syncing(job, false, error);
    if (status == PQ_OK)
        status = follow_up(job, &next, error);
    if (status == PQ_OK)
        status = ledger_commit(job->tree.records, error);
    tree_rest(&job->tree);
    watcher_report(job);
    return status == PQ_OK ? await(job, next, error) : status;
}

static pq_status finish(watcher *job, pq_error *error)
{
    pq_status status = pq_sync(job->tree.self->queue, error);
    if (status != PQ_OK)
        return status;
    note_durable(job, job->newest);
    tell_large_file(job);
    while (delivery_step(&job->tree, job->ticket.durable.seq, NULL) == PQ_AGAIN)
        continue;
    return ledger_flush(job->tree.records, error);
}

static bool has_room_again(watcher *job)
{
    if (!job->disk_full || clock_steady() < job->next_trial)
        return false;
    job->next_trial = clock_steady() + SECOND;
    return !database_lacks_room(job->ledger_file);
}

static pq_status run(watcher *job, pq_error *error)
{
    pq_status status = watcher_open(job, error);
    if (status == PQ_OK)
        take_resends(job);
    for (worker_request news; status == PQ_OK && !has_room_again(job) &&
                              (news = worker_check(job->tree.self)) != WORKER_STOP;) {
        if (news == WORKER_RELOAD) {
            take_resends(job);
            if (!job->disk_full)
                ask_anew(&job->tree);
            job->next_delivery = 0; /* there may be other holds now */
        }
        status = take_turn(job, error);
    }
    if (status == PQ_OK)
        status = finish(job, error);
    watcher_close(job);
    return status;
}

/* There may be room by now, since closing the ledger deletes its log, but not for long. */
static bool met_full_disk(const char *file, pq_status status, const pq_error *error)
{
    return status == PQ_SYSTEM && (error->system_errno == ENOSPC || database_lacks_room(file));
}

/* On a full disk files must still go, and be removed, or it would stay full. When the disk fills or
 * clears, the work begins anew from what the ledger has. */
pq_status watch_run(worker *self, pq_error *error)
{
    const config_watch *options = &self->line->watch; /* the first line outlasts reloads */
    char *file = ledger_path(self->config, self->line);
    signal(SIGIO, SIG_IGN);
    pq_status status = PQ_OK;
    for (bool full = database_lacks_room(file);; full = !full) {
        if (full)
            log_warn("the disk of the ledger %s is full: it is kept in memory meanwhile", file);
        watcher job = {.tree = {.self = self, .options = options},
                       .ledger_file = file,
                       .disk_full = full,
                       .next_trial = clock_steady() + SECOND,
                       .ledger_fd = -1,
                       .delivery_pause = DELIVERY_EVERY};
        self->row->busy_since = 0;
        counters_set_runs(self->row, (row_run[ROW_RUNS]){0}); /* of a worker that was killed */
        status = run(&job, error);
        bool changed = full ? status == PQ_OK : met_full_disk(file, status, error);
        if (!changed || worker_check(self) == WORKER_STOP)
            break;
        row_clear_error(self->row);
    }
    free(file);
    return status;
}
