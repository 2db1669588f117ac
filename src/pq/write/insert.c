/* Inserting local products that are whole in memory: all hashing is done before the lock. */
#include "base/clock.h"
#include "pq/index/signatures.h"
#include "pq/reserved.h"
#include "pq/write/batch.h"
#include "pq/write/eviction.h"
#include "product/description.h"

#include <stdlib.h>

/* Content is copied soon after it is hashed, while it is still in the cache. */
#define STAGED_CONTENT (256 * KIB)

struct staging {
    uint8_t descriptions[8 * DESCRIPTION_MAX];
    batch_item items[BATCH_MAX];
};

static pq_status set_up(pq *queue, pq_error *error)
{
    if (!queue->staging && !(queue->staging = malloc(sizeof *queue->staging)))
        return error_system(error, "cannot insert");
    return queue->hashing ? PQ_OK : hasher_new(&queue->hashing, error);
}

static pq_status make_item(pq *queue, pq_item *item, int64_t now, uint8_t *description,
                           batch_item *staged, pq_error *error)
{
    pq_info *info = &item->info;
    pq_status status = defaults_apply(&queue->defaults, info, now, error);
    if (status == PQ_OK && info->size && !item->content)
        status = error_set(error, PQ_INVALID, "a product of some size needs content");
    if (status == PQ_OK)
        status = eviction_check_size(queue, description_size(info), info->size, error);
    if (status == PQ_OK)
        status = hasher_run(queue->hashing, info, item->content, error);
    *staged = (batch_item){.status = status};
    if (status != PQ_OK)
        return status;
    __builtin_prefetch(signatures_bucket(queue, info->signature));
    *staged = (batch_item){.description = description,
                           .description_size = (uint16_t)description_encode(info, description),
                           .content = item->content,
                           .size = info->size,
                           .signature = info->signature,
                           .state = SLOT_PRODUCT,
                           .status = PQ_AGAIN};
    return PQ_OK;
}

/* Returns how many it took. *refusal keeps the first item's failure, whose message is in *error. */
static size_t make_items(pq *queue, pq_item *items, size_t count, pq_status *refusal,
                         pq_error *error)
{
    struct staging *staging = queue->staging;
    int64_t now = clock_wall();
    size_t taken = 0, described = 0, content = 0;
    for (; taken < MIN(count, BATCH_MAX) && content < STAGED_CONTENT &&
           described + DESCRIPTION_MAX <= sizeof staging->descriptions;
         taken++) {
        batch_item *staged = &staging->items[taken];
        pq_status status = make_item(queue, &items[taken], now, staging->descriptions + described,
                                     staged, *refusal == PQ_OK ? error : NULL);
        if (*refusal == PQ_OK)
            *refusal = status;
        described += staged->description_size;
        content += staged->size;
    }
    return taken;
}

pq_status pq_insert_batch(pq *queue, pq_item *items, size_t count, pq_error *error)
{
    pq_status refusal = PQ_OK, status = set_up(queue, error);
    size_t done = 0;
    while (status == PQ_OK && done < count) {
        size_t taken = make_items(queue, items + done, count - done, &refusal, error);
        const batch_item *staged = queue->staging->items;
        status = batch_insert(queue, queue->staging->items, taken, false, error);
        for (size_t i = 0; i < taken; i++, done++) {
            items[done].status = staged[i].status == PQ_AGAIN ? status : staged[i].status;
            items[done].seq = staged[i].status == PQ_AGAIN ? 0 : staged[i].seq;
        }
    }
    for (; done < count; done++) {
        items[done].status = status;
        items[done].seq = 0;
    }
    return status == PQ_OK ? refusal : status;
}

pq_status pq_insert_reserved(pq *queue, pq_info *info, const void *content, uint64_t *seq,
                             pq_error *error)
{
    pq_item item = {.info = *info, .content = content};
    batch_item staged;
    uint8_t description[DESCRIPTION_MAX];
    pq_status status = set_up(queue, error);
    if (status != PQ_OK ||
        (status = make_item(queue, &item, clock_wall(), description, &staged, error)) != PQ_OK)
        return status;
    memset(item.info.digest, 0, sizeof item.info.digest);
    description_encode(&item.info, description);
    *info = item.info;
    status = batch_insert(queue, &staged, 1, false, error);
    if (seq)
        *seq = staged.seq;
    return status == PQ_OK ? staged.status : status;
}

pq_status pq_insert(pq *queue, pq_info *info, const void *content, pq_error *error)
{
    pq_item item = {.info = *info, .content = content};
    pq_insert_batch(queue, &item, 1, error);
    *info = item.info;
    if (item.status == PQ_DUPLICATE)
        return error_set(error, PQ_DUPLICATE, "it is in the queue already");
    return item.status;
}
