/* A mark is set at the newest entry after each quarter of the queue that such segments fill. The
 * next is set only when the readers have passed it. */
#include "pq/write/pace.h"

#include "base/clock.h"
#include "base/error.h"
#include "pq/cursor/hold.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"

#include <pqrelay/segment.h>

#define PATIENCE (10 * MINUTE)
#define PATIENCE_IF_AWAY (10 * SECOND) /* a worker starts, or starts again, in less */

/* The readers that have yet to pass the mark. */
typedef struct laggards {
    uint64_t sum; /* of their positions, so it changes when any moves */
    bool any;
    int pid; /* of one that is running; or 0 */
} laggards;

bool pace_applies(const pq *queue, const pq_info *info)
{
    pq_segment segment;
    return pq_segment_of(info, &segment) &&
           MAX(segment.total, segment.offset + segment.size) > queue->limits.size / 4;
}

static bool is_behind(const pq *queue, uint64_t seq)
{
    const shared_pace *pace = &queue->shared->pace;
    return seq < pace->mark && seq >= MAX(pace->given_up, queue->marks->evicted.seq);
}

static void add_laggard(laggards *found, uint64_t seq, int pid)
{
    found->sum += seq + 1;
    found->any = true;
    found->pid = MAX(found->pid, pid);
}

static int pid_of(pq *queue, handle_id who)
{
    return handle_lives(queue, who) ? handle_entry(queue, who)->pid : 0;
}

static laggards find_laggards(pq *queue)
{
    laggards found = {0};
    FOR_EACH_CURSOR (queue, cursor)
        if (cursor->kind == PQ_CURSOR_FILING && !cursor->held &&
            is_behind(queue, hold_start(cursor)))
            add_laggard(&found, hold_start(cursor),
                        pid_of(queue, cursor_shared(queue, cursor)->opener));
    for (uint32_t i = 0; i < MIN(queue->shared->readers_used, READERS); i++) {
        const shared_reader *reader = &queue->shared->readers[i];
        uint64_t next = reader->pacing;
        int pid = next && is_behind(queue, next - 1) ? pid_of(queue, reader->owner) : 0;
        if (pid)
            add_laggard(&found, next - 1, pid);
    }
    return found;
}

static bool must_wait(pq *queue)
{
    shared_pace *pace = &queue->shared->pace;
    laggards found = find_laggards(queue);
    if (!found.any)
        return false;
    if (found.sum != pace->laggards) {
        pace->laggards = found.sum;
        pace->moved_at = clock_steady();
    }
    if (clock_steady() - pace->moved_at < (found.pid ? PATIENCE : PATIENCE_IF_AWAY))
        return true;
    pace->given_up = pace->mark;
    return false;
}

/* Slots may run out before bytes do. */
static uint64_t weigh(const pq *queue, uint64_t size)
{
    return MAX(size, queue->limits.size / queue->limits.slots);
}

bool pace_allows(pq *queue, uint64_t size)
{
    shared_pace *pace = &queue->shared->pace;
    if (!pace->bytes || pace->bytes + weigh(queue, size) <= queue->limits.size / 4)
        return true;
    if (must_wait(queue))
        return false;
    pace->mark = order_position(queue, queue->index->newest).seq;
    pace->bytes = pace->laggards = 0;
    return true;
}

void pace_count(pq *queue, uint64_t size)
{
    queue->shared->pace.bytes += weigh(queue, size);
}

void pace_blame(pq *queue, pq_error *reason)
{
    int pid = find_laggards(queue).pid;
    if (pid)
        error_fill(reason, PQ_BUSY,
                   "no room in the queue %s for more of a large file until pid %d has read what "
                   "is there; if it is stuck, end it",
                   queue->path, pid);
    else
        error_fill(reason, PQ_BUSY,
                   "no room in the queue %s for more of a large file until its rules start",
                   queue->path);
}

void pace_note_move(const pq *queue, uint64_t from, uint64_t to)
{
    uint64_t mark = queue->shared->pace.mark;
    if (from < mark && to >= mark)
        event_signal(queue, PQ_EVENT_ROOM);
}
