/* The loop that gives each of the watcher's parts its turn. None takes long. */
#include "relay/watch/worker.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/file_system.h"
#include "base/units.h"
#include "pq/events.h"
#include "pq/reader.h"
#include "pq/sync.h"
#include "relay/common/log.h"
#include "relay/watch/ask.h"
#include "relay/watch/delivery.h"
#include "relay/watch/discover/discover.h"
#include "relay/watch/intake.h"
#include "relay/watch/removal.h"
#include "relay/watch/waiting.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#define ROOM_RETRY (250 * MILLISECOND)
#define BLOCKED_AFTER (2 * SECOND)
#define BLOCKED_AFTER_IN_RUN MINUTE /* a run fills the queue whenever a link is the slower */
#define DELIVERY_EVERY (100 * MILLISECOND)
#define DELIVERY_EVERY_IDLE SECOND
enum { BACKLOG_LONG = 1000 };

typedef struct watcher {
    watch_tree tree;
    discovery finding;
    intake *work;
    confirmer *confirming;
    const char *ledger_file;
    bool disk_full; /* the ledger's, which is then in memory */
    int64_t next_trial;
    pq_events *room;
    int sync_fd, ledger_fd;
    uint64_t newest; /* the sequence number of our last product */
    pq_ticket ticket;
    int64_t full_since, next_try; /* while the queue has no room */
    int64_t next_delivery, delivery_pause, next_publishing;
    int64_t next_removal, next_pruning; /* by clock_wall() */
    bool ready, troubled;
    bool rung; /* the receipt store has news */
} watcher;

static pq_status attach_ledger(watcher *job, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_status status = pq_reader_new(job->tree.self->queue, NULL, 0, &reader, error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(reader, INT64_MAX, error);
    if (status == PQ_OK) {
        pq_position newest = pq_reader_position(reader);
        job->newest = newest.seq;
        uint64_t doubtful = ledger_attach(job->tree.records, &newest);
        if (doubtful)
            log_info("%s files may be missing from the queue, and are offered to it again",
                     show_count(doubtful).text);
    }
    pq_reader_close(reader);
    return status;
}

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

/* from=now must not skip the files that wait when a ledger is lost. So an empty file, which is not
 * named like the ledger, says that the line has begun. */
static char *began_path(const char *ledger_file)
{
    const char *suffix = strrchr(ledger_file, '.');
    return must_format("%.*s.began%s", (int)(suffix - ledger_file), ledger_file,
                       strchr(suffix, '-'));
}

static pq_status remember_start(watcher *job, pq_status opening, pq_error *error)
{
    char *path = began_path(job->ledger_file);
    ledger *records = job->tree.records;
    if (records && !ledger_when(records, LEDGER_BEGAN) && access(path, F_OK) == 0) {
        log_warn("the ledger is new, but this line has run before (%s says so): every file is "
                 "sent, despite from=now",
                 path);
        ledger_set_when(records, LEDGER_SCANNED, clock_wall());
    }
    if (records && !ledger_when(records, LEDGER_BEGAN)) /* committed before the file says so */
        ledger_set_when(records, LEDGER_BEGAN, clock_wall());
    pq_status status = records ? ledger_commit(records, error) : opening;
    if ((status == PQ_OK || status == PQ_DAMAGED) && !job->disk_full) {
        int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, OWN_FILE_MODE);
        if (fd >= 0) {
            close_to_others(fd);
            close(fd);
        } else if (status == PQ_OK) {
            status = error_system(error, "cannot make %s", path);
        }
    }
    free(path);
    return status;
}

static pq_status open_ledger(watcher *job, pq_error *error)
{
    const char *path = job->ledger_file;
    pq_status status = ledger_open(path, job->disk_full ? DATABASE_IN_MEMORY : DATABASE_CREATE,
                                   &job->tree.options->confirm, &job->tree.records, error);
    if (job->tree.self->line->from.kind == FROM_NOW)
        status = remember_start(job, status, error);
    job->ledger_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (status == PQ_OK && inotify_add_watch(job->ledger_fd, path, IN_ATTRIB) < 0)
        log_warn("cannot watch %s, so \"pqrelay resend\" takes effect only at a reload", path);
    return status == PQ_OK ? attach_ledger(job, error) : status;
}

static pq_status set_up(watcher *job, pq_error *error)
{
    watch_tree *tree = &job->tree;
    worker *self = tree->self;
    pending_init(&tree->waiting, tree->options->settle, tree->options->quiet);
    job->work = intake_new(tree, &job->finding.arrivals);
    pq_status status = feed_parse(self->line->feeds, &tree->feed, error);
    if (status == PQ_OK)
        status = filter_compile(tree->options, &tree->paths, error);
    if (status == PQ_OK)
        status = pq_events_open(self->queue, PQ_EVENT_ROOM, &job->room, error);
    if (status == PQ_OK)
        status = pq_sync_fd(self->queue, &job->sync_fd, error);
    if (status == PQ_OK)
        status = open_ledger(job, error);
    if (status == PQ_OK)
        status = confirm_open(tree, &job->confirming, error);
    if (status == PQ_OK) {
        if (!job->disk_full)
            ask_anew(tree);
        discover_init(&job->finding, tree);
        take_resends(job);
    }
    return status;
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

static void publish(watcher *job)
{
    const watch_tree *tree = &job->tree;
    counter_row *row = tree->self->row;
    int64_t now = clock_steady();
    ledger_counts counts = ledger_count(tree->records);
    uint64_t stuck = config_awaits_receipts(tree->options) ? (uint64_t)counts.stuck : 0;
    bool turned = !counts.unsafe != !row->unsafe_since || !stuck != !row->unsafe_stuck;
    row->unsafe = (uint64_t)counts.unsafe + pending_backlog(&tree->waiting);
    if (turned || now >= job->next_publishing) {
        confirm_publish(job->confirming);
        ledger_commit(tree->records, NULL); /* ends the reading */
    }
    row->unsafe_stuck = stuck;
    if (now >= job->next_publishing) {
        waiting_publish(&job->tree);
        job->next_publishing = now + SECOND;
    }
    bool in_run = large_file_is_cut(intake_large_file(job->work));
    bool full =
        job->full_since && now - job->full_since > (in_run ? BLOCKED_AFTER_IN_RUN : BLOCKED_AFTER);
    if (job->finding.missing) {
        row_set_error(row, "%s: %s", tree->options->directory, strerror(job->finding.missing));
    } else if (job->disk_full && !tree->waiting.counts[PENDING_FAULTY]) {
        row_set_error(row, "the disk of the ledger %s is full; make room there", job->ledger_file);
    } else if (full && row->state != ROW_BLOCKED) {
        log_warn(
            "the queue is full of held products: files stay where they are until there is room");
        if (!tree->waiting.counts[PENDING_FAULTY])
            row_set_error(row, "the queue is full of held products, so files are waiting");
    }
    bool blocked = full || job->finding.missing || ledger_is_at_limit(tree->records);
    bool troubled = blocked || job->disk_full || tree->waiting.counts[PENDING_FAULTY] ||
                    tree->waiting.counts[PENDING_UNFIT];
    if (job->troubled && !troubled)
        row_clear_error(row);
    job->troubled = troubled;
    row_set_state(row, blocked ? ROW_BLOCKED : ROW_UP);
    row->files_refused = tree->waiting.counts[PENDING_FAULTY];
    row->backlog = pending_backlog(&tree->waiting);
    if (!job->ready && !discover_is_skipping(&job->finding)) {
        job->ready = true;
        worker_ready(tree->self);
    }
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
    publish(job);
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
    pq_status status = set_up(job, error);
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
    intake_free(job->work);
    confirm_close(job->confirming);
    if (job->finding.tree)
        discover_clear(&job->finding);
    pq_events_close(job->room);
    ledger_close(job->tree.records);
    if (job->ledger_fd >= 0)
        close(job->ledger_fd);
    tree_rest(&job->tree);
    pending_clear(&job->tree.waiting);
    filter_free(&job->tree.paths);
    return status;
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
                       .ledger_fd = -1,
                       .delivery_pause = DELIVERY_EVERY};
        self->row->busy_since = 0;
        counters_set_runs(self->row, (row_run[ROW_RUNS]){0}); /* of a worker that was killed */
        status = run(&job, error);
        bool changed = full ? status == PQ_OK : status == PQ_SYSTEM && database_lacks_room(file);
        if (!changed || worker_check(self) == WORKER_STOP)
            break;
        row_clear_error(self->row);
    }
    free(file);
    return status;
}
