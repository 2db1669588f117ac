#include "pq/gap_log.h"

#include "base/checksum.h"
#include "base/text.h"
#include "pq/cursor/loss.h"
#include "pq/index/order.h"
#include "pq/lock/lock.h"

static uint64_t check_of(const file_gap *entry)
{
    return checksum_of(&entry->number, offsetof(file_gap, gap) + GAP_SIZE - sizeof entry->check);
}

static bool read_entry(const file_gap *entry, pq_gap_entry *out)
{
    if (!entry->number || entry->check != check_of(entry) || !gap_decode(entry->gap, &out->gap))
        return false;
    out->logged = entry->logged;
    text_copy(out->who, sizeof out->who, entry->who);
    return true;
}

static uint64_t newest_number(const pq *queue)
{
    uint64_t newest = 0;
    for (const file_gap *entry = queue->gaps; entry < queue->gaps + PQ_GAP_LOG; entry++)
        if (entry->number > newest && entry->check == check_of(entry))
            newest = entry->number;
    return newest;
}

/* `who` may be NULL, for anyone. */
static const file_gap *find_same(const pq *queue, const char *who, const pq_gap *gap)
{
    for (const file_gap *entry = queue->gaps; entry < queue->gaps + PQ_GAP_LOG; entry++) {
        pq_gap_entry old;
        if (entry->number && (!who || strncmp(entry->who, who, sizeof entry->who) == 0) &&
            read_entry(entry, &old) && memcmp(old.gap.id, gap->id, sizeof gap->id) == 0)
            return entry;
    }
    return NULL;
}

void loss_log(pq *queue, const pq_gap *gap, const char *who)
{
    file_gap entry = {.logged = order_now(queue)};
    text_copy(entry.who, sizeof entry.who, who);
    gap_encode(gap, entry.gap);
    const file_gap *same = find_same(queue, entry.who, gap);
    if (same)
        entry.logged = same->logged;
    else if (!find_same(queue, NULL, gap))
        queue->counters->gaps++;
    entry.number = same ? same->number : newest_number(queue) + 1;
    entry.check = check_of(&entry);
    queue->gaps[entry.number % PQ_GAP_LOG] = entry;
}

pq_status pq_gap_log(pq *queue, const pq_gap *gap, const char *who, pq_error *error)
{
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    loss_log(queue, gap, who);
    queue_unlock(queue);
    return PQ_OK;
}

pq_status pq_gap_list(pq *queue, pq_gap_entry entries[PQ_GAP_LOG], size_t *count, pq_error *error)
{
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    uint64_t newest = newest_number(queue);
    *count = 0;
    for (uint64_t step = 1; step <= PQ_GAP_LOG; step++)
        *count += read_entry(&queue->gaps[(newest + step) % PQ_GAP_LOG], &entries[*count]);
    queue_unlock(queue);
    return PQ_OK;
}
