#include "pq/write/commit.h"

#include "pq/cursor/hold.h"
#include "pq/file/record.h"
#include "pq/index/feed_tags.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/index/signatures.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/write/eviction.h"

bool commit_knows(pq *queue, const uint8_t *signature, bool arrival, uint64_t *seq)
{
    const slot *original = signatures_find(queue, signature);
    *seq = original ? original->seq : 0;
    return original || (arrival && !queue->ignore_history && history_has(queue, signature));
}

static slot *still_reserved(pq *queue, uint32_t number, const slot *draft)
{
    slot *stored = slot_at(queue, number);
    return memcmp(stored, draft, offsetof(slot, signature)) == 0 && stored->state == SLOT_DRAFT &&
                   stored->description_size == draft->description_size
               ? stored
               : NULL;
}

void commit_abandon(pq *queue, uint32_t number, const slot *draft)
{
    slot *stored = still_reserved(queue, number, draft);
    if (stored)
        eviction_release(queue, stored);
}

pq_status commit_draft(pq *queue, uint32_t number, const slot *draft, slot_state state,
                       bool arrival, uint64_t *seq, pq_error *error)
{
    slot *stored = still_reserved(queue, number, draft);
    if (!stored)
        return error_set(error, PQ_DAMAGED,
                         "the queue %s was overwritten during an insert: run \"pqrelay verify\"",
                         queue->path);
    if (commit_knows(queue, draft->signature, arrival, seq)) {
        queue->counters->duplicates += state == SLOT_PRODUCT && slot_is_counted(draft);
        eviction_release(queue, stored);
        return PQ_DUPLICATE;
    }
    change_begin(queue);
    slot entry = *draft;
    entry.inserted = order_stamp(queue);
    if (index_is_broken(queue))
        return PQ_AGAIN;
    entry.state = (uint8_t)state;
    entry.tally = queue->index->newest + 1;
    entry.seq = *seq = queue->marks->last_seq + 1;
    atomic_store_explicit(&queue->marks->last_seq, entry.seq, memory_order_relaxed);
    record_bind(queue, &entry);
    slot_write(queue, stored, entry); /* the commit point */
    order_append(queue, stored);
    signatures_add(queue, stored);
    if (draft->seq == queue->self)
        handle_entry(queue, queue->self)->drafts--;
    if (state == SLOT_PRODUCT) {
        feed_tag_write(queue, stored);
        queue->counters->inserted += slot_is_counted(&entry);
        queue->counters->inserted_bytes += entry.size;
    }
    return PQ_OK;
}

void commit_unlock(pq *queue)
{
    file_counters *counters = queue->counters;
    pq_lag all = order_after(queue, queue->marks->evicted.tally);
    counters->peak_products = MAX(counters->peak_products, all.products);
    counters->peak_bytes = MAX(counters->peak_bytes, all.bytes);
    counters->peak_free_extents = MAX(counters->peak_free_extents, queue->index->extents_used);
    handle_entry(queue, queue->self)->has_inserted = true;
    holds_log_overruns(queue);
    queue_unlock(queue);
    /* After duplicates too: whoever inserted the original may have died before it rang. */
    event_signal(queue, PQ_EVENT_PRODUCTS);
}
