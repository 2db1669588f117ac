/* The chained hash of the signatures now in the queue. */
#pragma once

#include "pq/slot.h"

void signatures_clear(pq *queue);
const slot *signatures_find(pq *queue, const uint8_t *signature);
void signatures_add(pq *queue, const slot *entry);
void signatures_remove(pq *queue, const slot *entry);

/* Needs no lock. */
static inline uint32_t *signatures_bucket(const pq *queue, const uint8_t *signature)
{
    return &queue->buckets[bucket_of(queue, signature, queue->limits.slots)];
}
