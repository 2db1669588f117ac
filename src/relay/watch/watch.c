/* The loop that gives each of the watcher's parts its turn. None takes long, but for the copying of
 * a large file. */
#include "relay/watch/watch.h"

#include "base/bytes.h"
#include "base/units.h"
#include "pq/bell.h"
#include "pq/reader.h"
#include "pq/sync.h"
#include "relay/log.h"
#include "relay/watch/delivery.h"
#include "relay/watch/intake.h"
#include "relay/watch/lookout.h"
#include "relay/watch/removal.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#define ROOM_RETRY (250 * MILLISECOND)
#define BLOCKED_AFTER (2 * SECOND)
#define DELIVERY_EVERY (100 * MILLISECOND)
#define DELIVERY_EVERY_IDLE SECOND

typedef struct watcher {
    source from;
    lookout eyes;
    intake *work;
    pq_bell *room;
    int sync_fd, ledger_fd;
    /* Sequence numbers of our products: the last given, the last that the running sync covers, and
     * the last on disk. */
    uint64_t newest, syncing, durable;
    uint64_t ticket; /* what pq_synced() must reach for `syncing`; 0 if none is awaited */
    int64_t full_since, next_try; /* while the queue has no room */
    int64_t next_delivery, delivery_pause;
    int64_t next_removal, next_pruning; /* by clock_wall() */
    char pruned_to[PQ_ID_MAX + 1];
    bool ready, troubled;
} watcher;

static pq_status attach_ledger(watcher *job, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_status status = pq_reader_new(job->from.self->queue, NULL, 0, &reader, error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(reader, INT64_MAX, error);
    if (status == PQ_OK) {
        pq_position newest = pq_reader_position(reader);
        job->newest = newest.seq;
        uint64_t doubtful = ledger_attach(job->from.book, &newest);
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
    while (ledger_take_resend(job->from.book, path)) {
        log_info("sending %s/%s again", job->from.options->directory, path);
        lookout_revisit(&job->eyes, path);
    }
}

static pq_status open_ledger(watcher *job, pq_error *error)
{
    char *path = ledger_path(job->from.self->config, job->from.self->line);
    pq_status status = ledger_open(path, true, &job->from.book, error);
    job->ledger_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (status == PQ_OK && inotify_add_watch(job->ledger_fd, path, IN_ATTRIB) < 0)
        log_warn("cannot watch %s, so \"pqrelay resend\" takes effect only at a reload", path);
    free(path);
    return status == PQ_OK ? attach_ledger(job, error) : status;
}

static pq_status set_up(watcher *job, worker *self, pq_error *error)
{
    source *from = &job->from;
    signal(SIGIO, SIG_IGN);
    *from = (source){.self = self, .options = &self->line->watch};
    pending_init(&from->waiting, from->options->settle);
    job->work = intake_new(from, &job->eyes.arrivals);
    pq_status status = feed_parse(self->line->feeds, &from->feed, error);
    if (status == PQ_OK)
        status = filter_compile(from->options, &from->paths, error);
    if (status == PQ_OK)
        status = pq_bell_open(self->queue, PQ_BELL_ROOM, &job->room, error);
    if (status == PQ_OK)
        status = pq_sync_fd(self->queue, &job->sync_fd, error);
    if (status == PQ_OK)
        status = open_ledger(job, error);
    if (status == PQ_OK) {
        lookout_init(&job->eyes, from);
        take_resends(job);
    }
    return status;
}

static pq_status insert_files(watcher *job, int64_t *next, pq_error *error)
{
    const pending *waiting = &job->from.waiting;
    int64_t now = clock_steady();
    pq_status status = PQ_END;
    if (now < pending_next_due(waiting)) {
        job->full_since = job->next_try = 0;
    } else if (now >= job->next_try) {
        if (job->full_since)
            pq_bell_arm(job->room);
        status = intake_step(job->work, &job->newest, error);
        job->next_try = status == PQ_BUSY && job->full_since ? now + ROOM_RETRY : 0;
    }
    if (status == PQ_OK)
        job->full_since = 0;
    if (status == PQ_BUSY && !job->full_since)
        job->full_since = now;
    *next = MIN(*next, MAX(pending_next_due(waiting), job->next_try));
    return status == PQ_END || status == PQ_BUSY || status == PQ_INTERRUPTED ? PQ_OK : status;
}

static void note_durable(watcher *job, uint64_t seq)
{
    ledger_set_durable(job->from.book, job->durable = seq);
    job->delivery_pause = DELIVERY_EVERY;
    job->next_delivery = MIN(job->next_delivery, clock_steady() + DELIVERY_EVERY);
}

static pq_status keep_syncing(watcher *job, bool ended, pq_error *error)
{
    pq *queue = job->from.self->queue;
    pq_status status = ended ? pq_sync_finish(queue, error) : PQ_OK;
    if (status != PQ_OK)
        return status == PQ_AGAIN ? PQ_OK : status;
    if (job->ticket && pq_synced(queue) >= job->ticket) {
        note_durable(job, job->syncing);
        job->ticket = 0;
    }
    if (job->ticket)
        return ended ? pq_sync_start(queue, NULL, error) : PQ_OK;
    job->syncing = job->newest;
    return job->durable < job->newest ? pq_sync_start(queue, &job->ticket, error) : PQ_OK;
}

static pq_status follow_up(watcher *job, int64_t *next, pq_error *error)
{
    int64_t now = clock_steady(), wall = clock_wall();
    if (now >= job->next_delivery) {
        pq_status status = delivery_step(&job->from, job->durable, error);
        if (status != PQ_OK && status != PQ_AGAIN && status != PQ_END)
            return status;
        job->delivery_pause = MIN(job->delivery_pause * 9 / 8, DELIVERY_EVERY_IDLE);
        job->next_delivery = status == PQ_END     ? INT64_MAX
                             : status == PQ_AGAIN ? now
                                                  : now + job->delivery_pause;
        job->next_removal = 0;
    }
    *next = MIN(*next, job->next_delivery);
    if (job->eyes.missing)
        return PQ_OK;
    if (wall >= job->next_removal)
        job->next_removal = removal_step(&job->from);
    if (wall >= job->next_pruning)
        job->next_pruning = pruning_step(&job->from, job->pruned_to);
    *next = MIN(*next, now + MIN(MIN(job->next_removal, job->next_pruning) - wall, HOUR));
    return PQ_OK;
}

static void publish(watcher *job)
{
    const source *from = &job->from;
    board_row *row = from->self->row;
    bool full = job->full_since && clock_steady() - job->full_since > BLOCKED_AFTER;
    if (job->eyes.missing) {
        board_set_error(row, "%s: %s", from->options->directory, strerror(job->eyes.missing));
    } else if (full && row->state != BOARD_BLOCKED) {
        log_warn(
            "the queue is full of held products: files stay where they are until there is room");
        board_set_error(row, "the queue is full of held products, so files are waiting");
    }
    bool troubled = full || job->eyes.missing || from->waiting.counts[PENDING_FAULTY] ||
                    from->waiting.counts[PENDING_UNFIT];
    if (job->troubled && !troubled)
        board_clear_error(row);
    job->troubled = troubled;
    board_set_state(row, full || job->eyes.missing ? BOARD_BLOCKED : BOARD_UP);
    row->backlog = pending_backlog(&from->waiting);
    if (!job->ready && !lookout_is_skipping(&job->eyes)) {
        job->ready = true;
        worker_ready(from->self);
    }
}

static pq_status await(watcher *job, int64_t until, pq_error *error)
{
    enum { SYNC, ROOM, LEDGER, EVENTS, SIGNALS };
    struct pollfd fds[] = {[SYNC] = {job->sync_fd, POLLIN, 0},
                           [ROOM] = {job->next_try ? pq_bell_fd(job->room) : -1, POLLIN, 0},
                           [LEDGER] = {job->ledger_fd, POLLIN, 0},
                           [EVENTS] = {lookout_fd(&job->eyes), POLLIN, 0},
                           [SIGNALS] = {job->from.self->signal_fd, POLLIN, 0}};
    int64_t wait = MAX(until - clock_steady(), 0);
    ppoll(fds, COUNT_OF(fds), &(struct timespec){wait / SECOND, wait % SECOND * 1000}, NULL);
    if (job->next_try && (fds[ROOM].revents || fds[SYNC].revents))
        job->next_try = 1;
    if (fds[LEDGER].revents)
        take_resends(job);
    return fds[SYNC].revents ? keep_syncing(job, true, error) : PQ_OK;
}

static pq_status take_turn(watcher *job, pq_error *error)
{
    int64_t next = lookout_step(&job->eyes);
    pq_status status = insert_files(job, &next, error);
    if (status == PQ_OK)
        status = keep_syncing(job, false, error);
    if (status == PQ_OK)
        status = follow_up(job, &next, error);
    if (status == PQ_OK)
        status = ledger_commit(job->from.book, error);
    source_rest(&job->from);
    publish(job);
    return status == PQ_OK ? await(job, next, error) : status;
}

static pq_status finish(watcher *job, pq_error *error)
{
    pq_status status = pq_sync(job->from.self->queue, error);
    if (status != PQ_OK)
        return status;
    note_durable(job, job->newest);
    while (delivery_step(&job->from, job->durable, NULL) == PQ_AGAIN)
        continue;
    return ledger_commit(job->from.book, error);
}

pq_status watch_run(worker *self, pq_error *error)
{
    watcher job = {.ledger_fd = -1, .delivery_pause = DELIVERY_EVERY};
    pq_status status = set_up(&job, self, error);
    for (worker_news news; status == PQ_OK && (news = worker_check(self)) != WORKER_STOP;) {
        if (news == WORKER_RELOAD) {
            take_resends(&job);
            job.next_delivery = 0; /* there may be other holds now */
        }
        status = take_turn(&job, error);
    }
    if (status == PQ_OK)
        status = finish(&job, error);
    lookout_clear(&job.eyes);
    intake_free(job.work);
    pq_bell_close(job.room);
    ledger_close(job.from.book);
    if (job.ledger_fd >= 0)
        close(job.ledger_fd);
    source_rest(&job.from);
    pending_clear(&job.from.waiting);
    filter_free(&job.from.paths);
    return status;
}
