#include "pq/inspect.h"

#include "pq/index/free_space.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"

const char *pq_path(const pq *queue)
{
    return queue->path;
}

const uint8_t *pq_id(const pq *queue)
{
    return queue->identity.id;
}

pq_limits pq_limits_of(const pq *queue)
{
    return queue->limits;
}

static void add_counters(const file_counters *counters, pq_stats *stats)
{
    stats->inserted = counters->inserted;
    stats->inserted_bytes = counters->inserted_bytes;
    stats->duplicates = counters->duplicates;
    stats->evicted = counters->evicted;
    stats->evicted_bytes = counters->evicted_bytes;
    stats->damaged = counters->damaged;
    stats->deleted = counters->deleted;
    stats->gaps = counters->gaps;
    stats->recoveries = counters->recoveries;
    stats->peak_products = counters->peak_products;
    stats->peak_bytes = counters->peak_bytes;
    stats->peak_free_extents = counters->peak_free_extents;
    stats->has_evicted = counters->evicted || counters->evicted_bytes;
    stats->shortest_stay = stats->has_evicted ? counters->shortest_stay : -1;
    stats->shortest_stay_bytes = counters->shortest_stay_bytes;
    stats->shortest_stay_slots = counters->shortest_stay_slots;
}

/* Gaps and tombstones at either end are no products. */
static void add_ends(pq *queue, pq_stats *stats)
{
    pq_position oldest = order_position(queue, order_leaving_products(queue, stats->products - 1));
    pq_position newest = order_position(queue, order_leaving_products(queue, 0));
    stats->oldest_seq = oldest.seq;
    stats->oldest_time = oldest.time;
    stats->newest_seq = newest.seq;
    stats->newest_time = newest.time;
}

static void gather(pq *queue, pq_stats *stats)
{
    const index_state *index = queue->index;
    pq_lag all = order_after(queue, queue->marks->evicted.tally);
    *stats = (pq_stats){.limits = queue->limits,
                        .products = all.products,
                        .bytes = all.bytes,
                        .used_bytes = space_size(queue) - index->free_bytes,
                        .used_slots = index->slots_used,
                        .free_extents = index->extents_used,
                        .largest_free = free_space_largest(queue),
                        .history_used = history_count(queue),
                        .created = queue->identity.created,
                        .sync_failed = queue->marks->sync_errno != 0};
    stats->slots_limit = (double)stats->used_slots / (double)queue->limits.slots >
                         (double)stats->used_bytes / (double)queue->limits.size;
    if (all.products)
        add_ends(queue, stats);
    add_counters(queue->counters, stats);
    for (uint32_t i = 0; i < MIN(queue->shared->handles_used, HANDLES); i++) {
        const shared_handle *handle = &queue->shared->handles[i];
        stats->handles += handle->id != 0;
        stats->writers += handle->id && handle->has_inserted;
    }
}

pq_status pq_stat(pq *queue, pq_stats *stats, pq_error *error)
{
    for (bool done = false; !done;) {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        handles_reap(queue);
        gather(queue, stats);
        done = !queue->shared->orphans;
        done &= queue_unlock(queue);
    }
    return PQ_OK;
}

pq_status pq_lag_after(pq *queue, uint64_t seq, pq_lag *lag, pq_error *error)
{
    do {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        *lag = order_after(queue, order_through_seq(queue, seq));
    } while (!queue_unlock(queue));
    return PQ_OK;
}
