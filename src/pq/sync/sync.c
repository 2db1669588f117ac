#include "pq/sync.h"

#include "base/clock.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/internal.h"
#include "pq/cursor/saved_position.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/sync/flusher.h"
#include "pq/sync/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Each recovery skips up to this many sequence numbers. */
#define CEILING_LEAD MIB

/* What a sync makes true once it has finished. */
typedef struct sync_plan {
    uint64_t watermark, floor, ceiling;
} sync_plan;

struct background {
    flusher *disk;
    sync_plan plan;
    bool running, unreported;
};

static pq_status failure(const pq *queue, pq_error *error)
{
    error_fill(error, PQ_SYSTEM,
               "a sync of the queue %s failed (%s), so nothing more is acknowledged: repair the "
               "disk, then restart every program that has the queue open",
               queue->path, strerror((int)queue->marks->sync_errno));
    if (error)
        error->system_errno = (int)queue->marks->sync_errno;
    return PQ_SYSTEM;
}

/* Far enough that a quarter of the queue can be reused before the next sync. Recovery has to read
 * all that is below the floor, hence the caps. */
static uint64_t floor_ahead(pq *queue)
{
    const index_state *index = queue->index;
    uint64_t evicted = queue->marks->evicted.tally, by_bytes = evicted;
    uint64_t bytes = MIN(queue->limits.size / 4, GIB),
             slots = MIN(queue->limits.slots / 4, MIB / 4);
    if (bytes > index->free_bytes) {
        uint64_t stored = order_after(queue, evicted).bytes,
                 used = queue->limits.size - index->free_bytes;
        double share = (double)(bytes - index->free_bytes) / (double)MAX(used, bytes);
        by_bytes = order_leaving_bytes(queue, stored - (uint64_t)(share * (double)stored));
    }
    uint64_t spare = queue->limits.slots - MIN(index->slots_used, queue->limits.slots);
    return MAX(by_bytes, evicted + slots - MIN(spare, slots));
}

/* The floor stays behind the holds, so that the sync which records it records them too. */
static void raise_floor(pq *queue)
{
    file_marks *marks = queue->marks;
    uint64_t ahead = floor_ahead(queue), allowed = holds_allow(queue, 0);
    uint64_t floor = MIN(MAX(MIN(ahead, allowed), queue->shared->wanted_floor), marks->watermark);
    if (floor <= marks->floor || floor > queue->index->newest)
        return;
    uint64_t seq = order_position(queue, floor).seq;
    if (index_is_broken(queue))
        return;
    marks->floor_seq = seq;
    in_order();
    marks->floor = floor;
}

static pq_status begin(pq *queue, bool for_change, sync_plan *plan, pq_error *error)
{
    file_marks *marks = queue->marks;
    if (marks->sync_errno)
        return failure(queue, error);
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    if (marks->last_seq + CEILING_LEAD >= SEQ_LIMIT) {
        queue_unlock(queue);
        return error_set(error, PQ_DAMAGED,
                         "the queue %s has no sequence numbers left: replace it with \"pqrelay "
                         "create -c --force\"",
                         queue->path);
    }
    if (for_change || marks->dirty) {
        marks->dirty = true;
        in_order();
        marks->ceiling = MAX(marks->ceiling, marks->last_seq + CEILING_LEAD);
        raise_floor(queue);
    }
    *plan = (sync_plan){queue->index->newest, marks->floor, marks->dirty ? marks->ceiling : 0};
    for (pq_cursor *cursor = queue->open_cursors; cursor; cursor = cursor->next)
        position_save(queue, cursor->stored);
    queue_unlock(queue);
    queue->syncs_begun++;
    return PQ_OK;
}

/* The kernel reports a failure once, and then forgets the pages: so the file must remember it. */
static pq_status conclude(pq *queue, int failed, pq_error *error)
{
    if (failed)
        queue->marks->sync_errno = (uint64_t)failed;
    return queue->marks->sync_errno ? failure(queue, error) : PQ_OK;
}

static pq_status end(pq *queue, const sync_plan *plan, int failed, pq_error *error)
{
    shared_state *shared = queue->shared;
    pq_status status = conclude(queue, failed, error);
    if (status != PQ_OK || (status = queue_lock(queue, error)) != PQ_OK)
        return status;
    bool more_room = plan->floor > shared->safe_floor && shared->wanted_floor > shared->safe_floor;
    if (plan->watermark > queue->marks->watermark)
        queue->marks->watermark = MIN(plan->watermark, queue->index->newest);
    shared->safe_floor = MAX(shared->safe_floor, plan->floor);
    shared->safe_ceiling = MAX(shared->safe_ceiling, plan->ceiling);
    if (clock_steady() - shared->reaped_at > SECOND)
        handles_reap(queue);
    queue_unlock(queue);
    queue->syncs_ended = queue->syncs_begun;
    if (more_room)
        event_signal(queue, PQ_EVENT_ROOM);
    return PQ_OK;
}

static int flush(const pq *queue)
{
    return fdatasync(queue->fd) == 0 ? 0 : errno;
}

pq_status sync_flush(pq *queue, pq_error *error)
{
    return conclude(queue, flush(queue), error);
}

static pq_status end_background(pq *queue, pq_error *error)
{
    struct background *background = queue->background;
    background->running = false;
    return end(queue, &background->plan, flusher_result(background->disk), error);
}

static pq_status sync_now(pq *queue, bool for_change, pq_error *error)
{
    struct background *background = queue->background;
    pq_status status = PQ_OK;
    if (background && background->running) {
        flusher_await(background->disk);
        background->unreported = true;
        status = end_background(queue, error);
    }
    sync_plan plan;
    if (status != PQ_OK || (status = begin(queue, for_change, &plan, error)) != PQ_OK)
        return status;
    return end(queue, &plan, flush(queue), error);
}

pq_status pq_sync(pq *queue, pq_error *error)
{
    return sync_now(queue, false, error);
}

pq_status sync_lock_for(pq *queue, uint64_t count, pq_error *error)
{
    for (;;) {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK || sync_allows(queue, count))
            return status;
        queue_unlock(queue);
        if ((status = sync_now(queue, true, error)) != PQ_OK)
            return status;
    }
}

static pq_status start_background(pq *queue, bool for_change, pq_error *error)
{
    struct background *background = queue->background;
    if (background->running)
        return PQ_OK;
    pq_status status = begin(queue, for_change, &background->plan, error);
    if (status == PQ_OK) {
        background->running = true;
        flusher_start(background->disk);
    }
    return status;
}

pq_status sync_for_room(pq *queue, bool arrival, pq_error *error)
{
    if (!arrival || !queue->background || queue->in_memory)
        return sync_now(queue, true, error);
    pq_status status = start_background(queue, true, error);
    return status == PQ_OK ? error_set(error, PQ_BUSY, "waiting for the disk") : status;
}

pq_status pq_sync_fd(pq *queue, int *fd, pq_error *error)
{
    if (!queue->background) {
        struct background *background = calloc(1, sizeof *background);
        pq_status status = background
                               ? flusher_open(queue->fd, queue->in_memory, &background->disk, error)
                               : error_system(error, "cannot sync in the background");
        if (status != PQ_OK) {
            free(background);
            return status;
        }
        queue->background = background;
    }
    *fd = flusher_fd(queue->background->disk);
    return PQ_OK;
}

pq_status pq_sync_start(pq *queue, uint64_t *ticket, pq_error *error)
{
    int fd;
    if (ticket)
        *ticket = queue->syncs_begun + 1;
    pq_status status = pq_sync_fd(queue, &fd, error);
    return status == PQ_OK ? start_background(queue, false, error) : status;
}

pq_status pq_sync_finish(pq *queue, pq_error *error)
{
    struct background *background = queue->background;
    if (!background)
        return PQ_AGAIN;
    bool unreported = background->unreported;
    background->unreported = false;
    if (flusher_collect(background->disk) && background->running)
        return end_background(queue, error);
    return unreported ? conclude(queue, 0, error) : PQ_AGAIN;
}

uint64_t pq_synced(const pq *queue)
{
    return queue->syncs_ended;
}

void sync_close(pq *queue)
{
    struct background *background = queue->background;
    if (!background)
        return;
    if (background->running) {
        flusher_await(background->disk);
        conclude(queue, flusher_result(background->disk), NULL);
    }
    flusher_close(background->disk);
    free(background);
    queue->background = NULL;
}

bool pq_ticket_redeem(const pq *queue, pq_ticket *ticket)
{
    if (!ticket->number || ticket->number > pq_synced(queue))
        return false;
    *ticket = (pq_ticket){.durable = ticket->syncing};
    return true;
}

pq_status pq_ticket_renew(pq *queue, pq_ticket *ticket, const pq_position *latest, pq_error *error)
{
    if (ticket->number)
        return pq_sync_start(queue, NULL, error);
    ticket->syncing = *latest;
    bool news = memcmp(latest, &ticket->durable, sizeof *latest) != 0;
    return news ? pq_sync_start(queue, &ticket->number, error) : PQ_OK;
}
