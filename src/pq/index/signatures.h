/* The chained hash of the signatures now in the queue. */
#pragma once

#include "pq/file/slot.h"

const slot *signatures_find(pq *queue, const uint8_t *signature);
void signatures_add(pq *queue, const slot *entry);
void signatures_remove(pq *queue, const slot *entry);

/* In a large queue each step of a walk misses the cache. A caller who knows what is coming fetches
 * the bucket early, and then, a little later, this fetches what the bucket leads to. */
static inline void signatures_prefetch_chain(const pq *queue, uint32_t first, bool slot_too)
{
    if (first - 1 >= queue->limits.slots)
        return;
    __builtin_prefetch(&queue->chain[first]);
    if (slot_too)
        __builtin_prefetch(&queue->slots[first - 1]);
}

/* Needs no lock. */
static inline uint32_t *signatures_bucket(const pq *queue, const uint8_t *signature)
{
    return &queue->buckets[bucket_of(queue, signature, BUCKETS_PER_SLOT * queue->limits.slots)];
}
