/* Checking every index against the slots. */
#include "pq/index/free_space.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/index/signatures.h"
#include "pq/index/used_space.h"
#include "pq/lock/lock.h"
#include "pq/upkeep.h"

#include <stdlib.h>

/* Each of these returns what is wrong, or NULL. */

static bool list_has(pq *queue, uint32_t first, uint64_t count, slot_state state)
{
    for (; first; first = queue->chain[first], count--)
        if (!count || first > queue->limits.slots || slot_at(queue, first)->state != state)
            return false;
    return count == 0;
}

static const char *check_slots(pq *queue)
{
    const index_state *index = queue->index;
    uint64_t used = 0, entries = 0, zombies = 0;
    for (uint32_t number = 1; number <= queue->limits.slots; number++) {
        const slot *entry = slot_at(queue, number);
        if (entry->state == SLOT_FREE)
            continue;
        if (!slot_is_sound(queue, entry) || number > index->slots_touched)
            return "a slot is damaged";
        used++;
        entries += slot_is_entry(entry);
        zombies += entry->state == SLOT_ZOMBIE;
    }
    if (used != index->slots_used || entries != index->newest - queue->marks->evicted.tally)
        return "slots are missing, or miscounted";
    if (!list_has(queue, index->spare_slot, index->slots_touched - used, SLOT_FREE) ||
        !list_has(queue, index->zombies, zombies, SLOT_ZOMBIE))
        return "a list of slots is damaged";
    return NULL;
}

static const char *check_order(pq *queue)
{
    slot last = {.seq = queue->marks->evicted.seq, .inserted = INT64_MIN};
    pq_lag rest = order_after(queue, queue->marks->evicted.tally);
    for (uint64_t tally = queue->marks->evicted.tally + 1; tally <= queue->index->newest; tally++) {
        const slot *entry = order_at(queue, tally);
        if (index_is_broken(queue) || entry->seq <= last.seq || entry->inserted < last.inserted ||
            entry->seq > queue->marks->last_seq)
            return "the order of insertion is damaged";
        if (slot_is_signed(entry) && !signatures_find(queue, entry->signature))
            return "a signature is missing from the hash";
        if (entry->state == SLOT_PRODUCT) {
            rest.products--;
            rest.bytes -= entry->size;
        }
        pq_lag indexed = order_after(queue, tally);
        if (indexed.products != rest.products || indexed.bytes != rest.bytes)
            return "the running totals are wrong";
        last = *entry;
    }
    return NULL;
}

static const char *check_hashes(pq *queue)
{
    uint64_t steps = 0;
    for (uint32_t *bucket = queue->buckets;
         bucket < queue->buckets + BUCKETS_PER_SLOT * queue->limits.slots; bucket++) {
        for (uint32_t number = *bucket; number; number = queue->chain[number]) {
            const slot *entry = slot_at(queue, number);
            if (++steps > queue->limits.slots || !slot_is_signed(entry) ||
                signatures_bucket(queue, entry->signature) != bucket)
                return "the hash of signatures is damaged";
        }
    }
    for (uint64_t age = 0; age < history_count(queue); age++)
        if (!history_has(queue, history_at(queue, age)))
            return "the index of the history is damaged";
    return NULL;
}

static const char *check_space(pq *queue, used_run *runs)
{
    if (!skiplist_is_sound(&queue->by_offset, queue->index->extents_used) ||
        !skiplist_is_sound(&queue->by_length, queue->index->extents_used))
        return "a list of free space is damaged";
    size_t count = used_space_list(queue, runs, true);
    uint64_t end = 0, free_bytes = 0;
    uint32_t node = skiplist_next(&queue->by_offset, 0);
    for (size_t i = 0; i <= count; i++) {
        uint64_t start = i < count ? runs[i].offset : space_size(queue);
        if (start != end) {
            extent hole = queue->extents[node];
            if (!node || start < end || hole.offset != end || hole.length != start - end ||
                skiplist_next(&queue->by_length, skiplist_before(&queue->by_length, hole)) != node)
                return "free and used space do not tile the file";
            free_bytes += hole.length;
            node = skiplist_next(&queue->by_offset, node);
        }
        end = i < count ? used_run_end(queue, &runs[i]) : start;
    }
    return node || free_bytes != queue->index->free_bytes ? "free space is miscounted" : NULL;
}

static const char *check_all(pq *queue, used_run *runs)
{
    const char *fault = check_slots(queue);
    if (!fault)
        fault = check_order(queue);
    if (!fault)
        fault = check_hashes(queue);
    if (!fault)
        fault = check_space(queue, runs);
    return !fault && index_is_broken(queue) ? "an index is damaged" : fault;
}

pq_status pq_check_indexes(pq *queue, pq_error *error)
{
    used_run *runs = used_space_room(queue);
    if (!runs)
        return error_system(error, "cannot check the queue %s", queue->path);
    const char *fault = NULL;
    pq_status status = queue_lock(queue, error);
    if (status == PQ_OK) {
        if ((fault = check_all(queue, runs)))
            index_broken(queue);
        queue_unlock(queue);
    }
    free(runs);
    if (!fault || (status = queue_lock(queue, error)) != PQ_OK)
        return status;
    queue_unlock(queue);
    return error_set(error, PQ_DAMAGED, "%s; the indexes have been rebuilt", fault);
}
