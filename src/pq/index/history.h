/* The history: a ring of the signatures that have left the queue. Its hash chains run from newer to
 * older and are never unlinked; a walk ends where the ring has overwritten the next link's entry.
 */
#pragma once

#include "pq/file/internal.h"

void history_add(pq *queue, const uint8_t *signature);
bool history_has(const pq *queue, const uint8_t *signature);
void history_reindex(pq *queue);

static inline uint64_t history_count(const pq *queue)
{
    return MIN(queue->marks->history_count, queue->limits.history);
}

/* By age: 0 is the newest. */
const uint8_t *history_at(const pq *queue, uint64_t age);

/* Needs no lock. */
static inline uint32_t *history_bucket(const pq *queue, const uint8_t *signature)
{
    return &queue->history_buckets[bucket_of(queue, signature, queue->limits.history)];
}
