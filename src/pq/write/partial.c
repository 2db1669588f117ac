#include "pq/write/partial.h"

#include "base/clock.h"
#include "pq/cursor/hold.h"
#include "pq/lock/handles.h"
#include "pq/write/eviction.h"

slot *partial_of(pq *queue, const file_cursor *cursor)
{
    if (cursor->partial_slot - 1 >= queue->limits.slots ||
        cursor->partial_boot != queue->shared->boot)
        return NULL;
    slot *draft = slot_at(queue, cursor->partial_slot);
    bool owned = draft->state == SLOT_DRAFT && draft->seq == partial_owner(queue, cursor);
    return owned && slot_is_sound(queue, draft) ? draft : NULL;
}

void partial_drop(pq *queue, file_cursor *cursor)
{
    slot *draft = partial_of(queue, cursor);
    if (draft)
        eviction_release(queue, draft);
    cursor->partial_slot = 0;
    cursor_shared(queue, cursor)->writer = 0;
}

bool partials_reclaim(pq *queue, uint64_t least)
{
    bool found = false;
    FOR_EACH_CURSOR (queue, cursor) {
        const shared_cursor *use = cursor_shared(queue, cursor);
        const slot *draft = partial_of(queue, cursor);
        if (draft && draft->size >= least && clock_steady() - use->filled_at > MINUTE &&
            !handle_lives(queue, use->writer)) {
            partial_drop(queue, cursor);
            found = true;
        }
    }
    return found;
}
