/* The entries in insertion order, which is also the order of their numbers and times. Entries join
 * only at one end and leave only at the other, so the index is a ring addressed by tally, and a
 * search is a bisection. It holds the tallies after marks->evicted.tally, up to index->newest. */
#pragma once

#include "pq/file/slot.h"

static inline order_entry *order_ring(const pq *queue, uint64_t tally)
{
    return &queue->order[tally % queue->limits.slots];
}

static inline slot *order_at(pq *queue, uint64_t tally)
{
    slot *entry = slot_at(queue, order_ring(queue, tally)->slot);
    if (entry->tally != tally || !slot_is_entry(entry))
        index_broken(queue);
    return entry;
}

void order_append(pq *queue, const slot *entry);

/* Makes the totals right again, after products were buried at `tally` or later. */
void order_recount(pq *queue, uint64_t tally);

/* Each of these gives the newest tally that qualifies, or the last one evicted if none does. */
uint64_t order_through_seq(pq *queue, uint64_t seq);
uint64_t order_before_time(pq *queue, int64_t time);
uint64_t order_leaving_bytes(pq *queue, uint64_t bytes); /* it and all later hold more than this */
uint64_t order_leaving_products(pq *queue, uint64_t products);

/* The products after a tally. */
pq_lag order_after(pq *queue, uint64_t tally);

/* Just after a tally, which may be the last one evicted. */
pq_position order_position(pq *queue, uint64_t tally);

/* The wall clock, read once a turn. */
int64_t order_now(pq *queue);

/* The insertion time for a new entry: the clock, unless that would break the order. */
int64_t order_stamp(pq *queue);
