/* Arrivals that are whole in memory. Those that come in pieces are in draft.c. */
#include "pq/arrival.h"

#include "pq/cursor/hold.h"
#include "pq/index/history.h"
#include "pq/index/signatures.h"
#include "pq/sync/internal.h"
#include "pq/write/batch.h"
#include "pq/write/commit.h"
#include "pq/write/eviction.h"
#include "pq/write/partial.h"
#include "product/description.h"

static batch_item make_item(const pq *queue, const pq_arrival *arrival)
{
    batch_item item = {.description = arrival->description,
                       .description_size = (uint16_t)arrival->description_size,
                       .content = arrival->content,
                       .size = load64((const uint8_t *)arrival->description + DESCRIPTION_SIZE_AT),
                       .signature =
                           (const uint8_t *)arrival->description + DESCRIPTION_SIGNATURE_AT,
                       .state = SLOT_PRODUCT};
    bool fits = eviction_check_size(queue, item.description_size, item.size, NULL) == PQ_OK;
    item.status = fits ? PQ_AGAIN : PQ_TOO_BIG;
    __builtin_prefetch(signatures_bucket(queue, item.signature));
    __builtin_prefetch(history_bucket(queue, item.signature));
    return item;
}

pq_status pq_arrive(pq *queue, pq_arrival *arrivals, size_t count, size_t *done, pq_error *error)
{
    pq_status status = PQ_OK;
    for (*done = 0; status == PQ_OK && *done < count;) {
        batch_item items[BATCH_MAX];
        size_t taken = MIN(count - *done, BATCH_MAX);
        for (size_t i = 0; i < taken; i++)
            items[i] = make_item(queue, &arrivals[*done + i]);
        status = batch_insert(queue, items, taken, true, error);
        for (size_t i = 0; i < taken && items[i].status != PQ_AGAIN; i++)
            arrivals[(*done)++].status = items[i].status;
    }
    return status;
}

pq_status pq_arrive_gap(pq *queue, const pq_gap *gap, const char *who, pq_error *error)
{
    if (gap->hops >= PQ_HOPS_MAX)
        return PQ_DUPLICATE;
    uint8_t encoded[GAP_SIZE];
    gap_encode(gap, encoded);
    batch_item item = {.description = encoded,
                       .description_size = GAP_SIZE,
                       .signature = gap->id,
                       .state = SLOT_GAP,
                       .status = PQ_AGAIN};
    pq_status status = batch_insert(queue, &item, 1, true, error);
    if (status != PQ_OK)
        return status;
    return item.status == PQ_OK ? pq_gap_log(queue, gap, who, error) : item.status;
}

pq_status pq_knows(pq *queue, const uint8_t (*signatures)[PQ_SIGNATURE_SIZE], size_t count,
                   bool *known, pq_error *error)
{
    do {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        uint64_t seq;
        for (size_t i = 0; i < count; i++)
            known[i] = commit_knows(queue, signatures[i], true, &seq);
    } while (!queue_unlock(queue));
    return PQ_OK;
}

void pq_remember(pq *queue, const uint8_t *signature)
{
    if (sync_lock_for_change(queue, NULL) != PQ_OK)
        return;
    change_begin(queue);
    if (!history_has(queue, signature))
        history_add(queue, signature);
    queue_unlock(queue);
}

uint64_t pq_seq_of(pq *queue, const uint8_t *signature)
{
    uint64_t seq;
    do {
        if (queue_lock(queue, NULL) != PQ_OK)
            return 0;
        commit_knows(queue, signature, false, &seq);
    } while (!queue_unlock(queue));
    return seq;
}

bool pq_may_have_segments(const pq *queue)
{
    return ((const file_header *)queue->map)->identity.format == QUEUE_FORMAT;
}

void pq_ignore_history(pq *queue, bool ignore)
{
    queue->ignore_history = ignore;
}

bool pq_is_arriving(pq *queue, const uint8_t *signature, int64_t since)
{
    if (queue_lock(queue, NULL) != PQ_OK)
        return false;
    bool arriving = false;
    FOR_EACH_CURSOR (queue, cursor) {
        const slot *draft = partial_of(queue, cursor);
        arriving |= draft && cursor_shared(queue, cursor)->filled_at > since &&
                    memcmp(draft->signature, signature, PQ_SIGNATURE_SIZE) == 0;
    }
    queue_unlock(queue);
    return arriving;
}
