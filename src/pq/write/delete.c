/* Deleting products: each leaves a tombstone, and its room comes back once that is on disk. */
#include "base/text.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/loss.h"
#include "pq/index/free_space.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/lock.h"
#include "pq/read/pins.h"
#include "pq/sync/internal.h"
#include "pq/upkeep.h"

/* NULL unless there is such an entry, in that state. */
static slot *find(pq *queue, uint64_t seq, slot_state state)
{
    uint64_t tally = order_through_seq(queue, seq);
    slot *entry = tally > queue->marks->evicted.tally ? order_at(queue, tally) : NULL;
    return entry && entry->seq == seq && entry->state == state && slot_is_sound(queue, entry)
               ? entry
               : NULL;
}

static pq_status refuse_if_held(pq *queue, const uint64_t *seqs, size_t count, pq_error *error)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < count; i++)
        if (seqs[i] > newest && find(queue, seqs[i], SLOT_PRODUCT))
            newest = seqs[i];
    FOR_EACH_CURSOR (queue, cursor) {
        if (cursor_holds(cursor) && hold_start(cursor) < newest)
            return error_set(error, PQ_BUSY, "some of them are held for %.*s", PQ_CURSOR_NAME_MAX,
                             cursor->name);
    }
    return PQ_OK;
}

static uint64_t bury_all(pq *queue, const uint64_t *seqs, size_t count)
{
    pq_gap gap = {0};
    uint64_t first_tally = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        slot *entry = find(queue, seqs[i], SLOT_PRODUCT);
        if (entry) {
            loss_add(&gap, entry, PQ_GAP_DELETED);
            loss_bury(queue, entry, PQ_GAP_DELETED);
            first_tally = MIN(first_tally, entry->tally);
        }
    }
    if (gap.count) {
        order_recount(queue, first_tally);
        gap_identify(&gap, queue->identity.id, order_at(queue, first_tally)->seq);
        loss_log(queue, &gap, "delete");
    }
    return gap.count;
}

/* A pinned one keeps its room until it is evicted. */
static void trim_all(pq *queue, const uint64_t *seqs, size_t count)
{
    pins_survey(queue);
    change_begin(queue);
    for (size_t i = 0; i < count; i++) {
        slot *entry = find(queue, seqs[i], SLOT_BURIED);
        if (!entry || pins_cover(queue, entry->seq))
            continue;
        extent whole = slot_extent(entry);
        slot_set_state(queue, entry, SLOT_TRIMMED, entry->reason);
        uint64_t kept = slot_extent(entry).length;
        free_space_give(queue, (extent){whole.offset + kept, whole.length - kept});
    }
}

pq_status pq_delete(pq *queue, const uint64_t *seqs, size_t count, bool force, uint64_t *deleted,
                    pq_error *error)
{
    pq_status status;
    *deleted = 0;
    do {
        if ((status = sync_lock_for_change(queue, error)) != PQ_OK)
            return status;
        if (force || (status = refuse_if_held(queue, seqs, count, error)) == PQ_OK)
            *deleted += bury_all(queue, seqs, count);
    } while (!queue_unlock(queue));
    if (status != PQ_OK || (status = pq_sync(queue, error)) != PQ_OK ||
        (status = queue_lock(queue, error)) != PQ_OK)
        return status;
    trim_all(queue, seqs, count);
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_ROOM);
    return PQ_OK;
}
