#include "pq/cursor/loss.h"

#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/index/signatures.h"
#include "pq/lock/lock.h"
#include "pq/sync/internal.h"

pq_gap loss_by_eviction(const pq *queue, const pq_position *position)
{
    const file_marks *marks = queue->marks;
    pq_gap gap = {.reason = PQ_GAP_EVICTED,
                  .count = marks->evicted.tally - MIN(position->tally, marks->evicted.tally),
                  .from = position->time,
                  .to = marks->evicted.time};
    gap_identify(&gap, queue->identity.id, position->seq);
    return gap;
}

void loss_add(pq_gap *gap, const slot *entry, pq_gap_reason reason)
{
    if (gap->count++ == 0)
        gap->from = entry->inserted;
    gap->to = entry->inserted;
    gap->reason = (uint8_t)reason;
}

void loss_bury(pq *queue, slot *entry, pq_gap_reason reason)
{
    change_begin(queue);
    if (reason == PQ_GAP_DELETED) { /* a damaged product is welcome again */
        history_add(queue, entry->signature);
        queue->counters->deleted += slot_is_counted(entry);
    } else {
        queue->counters->damaged++;
    }
    signatures_remove(queue, entry);
    slot_set_state(queue, entry, SLOT_BURIED, (uint8_t)reason);
    queue->shared->burials++;
}

void loss_bury_damaged(pq *queue, const slot *copy)
{
    if (sync_lock_for_change(queue, NULL) != PQ_OK)
        return;
    slot *entry = copy->tally > queue->marks->evicted.tally ? order_at(queue, copy->tally) : NULL;
    if (entry && entry->seq == copy->seq && slot_is_signed(entry) && slot_is_sound(queue, entry)) {
        pq_gap gap = {0};
        loss_add(&gap, entry, PQ_GAP_DAMAGED);
        gap_identify(&gap, queue->identity.id, entry->seq);
        loss_bury(queue, entry, PQ_GAP_DAMAGED);
        order_recount(queue, entry->tally);
        loss_log(queue, &gap, "queue");
    }
    queue_unlock(queue);
}
