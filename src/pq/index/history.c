#include "pq/index/history.h"

#include "pq/index/buckets.h"

/* Links are a place in the ring, plus 1. */
static void link_in(pq *queue, uint64_t place, uint32_t *bucket)
{
    queue->history_chain[place] = *bucket;
    *bucket = (uint32_t)place + 1;
}

void history_add(pq *queue, const uint8_t *signature)
{
    uint64_t place = queue->marks->history_count % queue->limits.history;
    memcpy(queue->history[place], signature, PQ_SIGNATURE_SIZE);
    in_order();
    queue->marks->history_count++;
    link_in(queue, place, history_bucket(queue, signature));
}

bool history_has(const pq *queue, const uint8_t *signature)
{
    uint64_t size = queue->limits.history, count = history_count(queue);
    uint64_t link = count ? *history_bucket(queue, signature) : 0;
    uint64_t head = link ? queue->marks->history_count % size : 0;
    for (uint64_t least_age = 0; link && link <= size; link = queue->history_chain[link - 1]) {
        uint64_t age = head >= link ? head - link : head + size - link;
        if (age < least_age || age >= count)
            break;
        if (memcmp(queue->history[link - 1], signature, PQ_SIGNATURE_SIZE) == 0)
            return true;
        least_age = age + 1;
    }
    return false;
}

const uint8_t *history_at(const pq *queue, uint64_t age)
{
    return queue->history[(queue->marks->history_count - 1 - age) % queue->limits.history];
}

void history_reindex(pq *queue)
{
    enum { AHEAD = 256 };
    uint64_t size = queue->limits.history, count = history_count(queue);
    if (!count) /* while it is empty, no link is followed to an entry */
        return;
    bucket_refill refill = buckets_begin(queue, &queue->history_buckets, size);
    uint64_t place = (queue->marks->history_count - count) % size;
    for (uint64_t step; count; count -= step, place = (place + step) % size) {
        uint32_t *buckets[AHEAD];
        step = MIN(MIN(count, size - place), AHEAD);
        for (uint64_t i = 0; i < step; i++)
            __builtin_prefetch(buckets[i] = history_bucket(queue, queue->history[place + i]), 1);
        for (uint64_t i = 0; i < step; i++)
            link_in(queue, place + i, buckets[i]);
    }
    buckets_end(&refill);
}
