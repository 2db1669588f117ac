#include "pq/write/batch.h"

#include "pq/file/record.h"
#include "pq/file/upgrade.h"
#include "pq/index/history.h"
#include "pq/index/signatures.h"
#include "pq/sync/internal.h"
#include "pq/write/commit.h"
#include "pq/write/eviction.h"
#include "pq/write/pace.h"
#include "product/description.h"

typedef struct reservation {
    batch_item *item;
    uint32_t number;
    slot draft;
} reservation;

typedef struct batch {
    pq *queue;
    batch_item *next, *end;
    eviction_request request;
    size_t count;
    reservation reserved[BATCH_MAX];
} batch;

/* In a large queue each lookup misses the cache twice; this lets a batch's misses overlap. */
static void prefetch_lookups(const batch *run)
{
    const pq *queue = run->queue;
    bool history = run->request.arrival && queue->marks->history_count;
    for (const batch_item *item = run->next; item < run->end; item++) {
        if (item->status != PQ_AGAIN)
            continue;
        signatures_prefetch_chain(queue, *signatures_bucket(queue, item->signature), true);
        uint32_t first = history ? *history_bucket(queue, item->signature) : 0;
        if (first - 1 < queue->limits.history) {
            __builtin_prefetch(queue->history[first - 1]);
            __builtin_prefetch(&queue->history_chain[first - 1]);
        }
    }
}

/* Stops at the first item with no room, and before the reservations crowd the queue. */
static void reserve_some(batch *run)
{
    pq *queue = run->queue;
    uint64_t bytes = 0, most_bytes = MIN(2 * MIB, queue->limits.size / 32);
    run->count = 0;
    run->request.verdict = ROOM_MADE;
    prefetch_lookups(run);
    for (; run->next < run->end; run->next++) {
        batch_item *item = run->next;
        if (item->status != PQ_AGAIN)
            continue;
        bytes += item->description_size + item->size;
        if (run->count && (bytes > most_bytes || run->count > queue->limits.slots / 32))
            return;
        if (commit_knows(queue, item->signature, run->request.arrival, &item->seq)) {
            queue->counters->duplicates += item->state == SLOT_PRODUCT && !item->reason;
            item->status = PQ_DUPLICATE;
            continue;
        }
        slot draft = {.seq = queue->self,
                      .size = item->size,
                      .reason = item->reason,
                      .description_size = item->description_size};
        memcpy(draft.signature, item->signature, PQ_SIGNATURE_SIZE);
        run->request.paced = item->paced;
        const slot *stored = eviction_reserve(queue, &run->request, draft);
        if (!stored)
            return;
        run->reserved[run->count++] = (reservation){item, slot_number(queue, stored), *stored};
    }
}

static pq_status fill(const batch *run, pq_error *error)
{
    pq_status status = PQ_OK;
    for (const reservation *one = run->reserved;
         one < run->reserved + run->count && status == PQ_OK; one++) {
        status = record_write(run->queue, &one->draft, one->item->description, run->request.arrival,
                              one->item->content, error);
    }
    return status;
}

static void abandon_from(const batch *run, size_t first)
{
    if (queue_lock(run->queue, NULL) != PQ_OK)
        return;
    for (size_t i = first; i < run->count; i++)
        commit_abandon(run->queue, run->reserved[i].number, &run->reserved[i].draft);
    queue_unlock(run->queue);
}

static pq_status commit_from(const batch *run, size_t *done, pq_error *error)
{
    pq_status status = sync_lock_for(run->queue, run->count, error);
    if (status != PQ_OK)
        return status;
    for (; *done < run->count; ++*done) {
        const reservation *one = &run->reserved[*done];
        pq_status result = commit_draft(run->queue, one->number, &one->draft, one->item->state,
                                        run->request.arrival, &one->item->seq, error);
        if (result != PQ_OK && result != PQ_DUPLICATE) {
            status = result;
            break;
        }
        one->item->status = result;
    }
    commit_unlock(run->queue);
    return status;
}

static pq_status fill_and_commit(const batch *run, pq_error *error)
{
    size_t done = 0;
    pq_status status = fill(run, error);
    if (status == PQ_OK)
        while ((status = commit_from(run, &done, error)) == PQ_AGAIN) {
        }
    if (status != PQ_OK)
        abandon_from(run, done);
    return status;
}

/* Cuts the batch short before a product that the queue cannot be upgraded for. */
static pq_status upgrade_for_all(batch *run, pq_error *error)
{
    for (batch_item *item = run->next; item < run->end; item++) {
        pq_info info;
        if (item->status != PQ_AGAIN || item->state != SLOT_PRODUCT ||
            load64((const uint8_t *)item->description + DESCRIPTION_DIGEST_AT) ||
            !description_decode(item->description, item->description_size, &info))
            continue;
        item->paced = pace_applies(run->queue, &info);
        pq_status status =
            upgrade_for(run->queue, &info, run->request.arrival, &item->reason, error);
        if (status != PQ_OK) {
            run->end = item;
            return status;
        }
    }
    return PQ_OK;
}

pq_status batch_insert(pq *queue, batch_item *items, size_t count, bool arrival, pq_error *error)
{
    batch run; /* not zeroed: it is large */
    run.queue = queue;
    run.next = items;
    run.end = items + count;
    run.request = (eviction_request){.arrival = arrival};
    pq_status upgraded = upgrade_for_all(&run, error), status = PQ_OK;
    while (status == PQ_OK && run.next < run.end) {
        if ((status = queue_lock(queue, error)) != PQ_OK)
            break;
        reserve_some(&run);
        if (run.count) {
            queue_unlock(queue);
            run.request.waiting = (wait_timer){0};
            status = fill_and_commit(&run, error);
        } else if (run.request.verdict == ROOM_MADE) {
            commit_unlock(queue);
        } else {
            status = eviction_unlock_and_wait(queue, &run.request, error);
        }
    }
    return status == PQ_OK ? upgraded : status;
}
