#include "pq/repair/rebuild.h"

#include "base/error.h"
#include "base/thread.h"
#include "pq/index/buckets.h"
#include "pq/index/free_space.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/index/signatures.h"
#include "pq/index/used_space.h"
#include "pq/lock/futex.h"
#include "pq/read/pins.h"
#include "pq/repair/salvage.h"

#include <stdlib.h>

enum { LONG_HISTORY = 1 << 16 };

/* Two slots can claim the same bytes only if one of them is stale. */
static void resolve_overlap(pq *queue, slot *a, slot *b)
{
    bool a_loses = !slot_is_entry(a) || (slot_is_entry(b) && a->tally < b->tally);
    slot *loser = a_loses ? a : b, tombstone = *loser;
    if (!slot_is_entry(loser)) {
        slot_set_state(queue, loser, SLOT_FREE, 0);
        return;
    }
    if (slot_is_signed(loser)) {
        tombstone.reason = PQ_GAP_DAMAGED;
        queue->counters->damaged++;
    }
    tombstone.state = SLOT_TRIMMED;
    tombstone.description_size = 0;
    slot_write(queue, loser, tombstone);
}

static void resolve_overlaps(pq *queue, used_run *runs)
{
    size_t count = used_space_list(queue, runs, false);
    slot *last = NULL;
    for (size_t i = 0; i < count; i++) {
        slot *entry = slot_at(queue, runs[i].first);
        if (last && extent_end(slot_extent(last)) > entry->offset)
            resolve_overlap(queue, last, entry);
        if (slot_has_extent(entry))
            last = entry;
    }
}

/* False if records overlap. */
static bool index_space(pq *queue, used_run *runs)
{
    size_t count = used_space_list(queue, runs, true);
    free_space_clear(queue);
    uint64_t end = 0;
    for (const used_run *run = runs; run < runs + count; run++) {
        if (run->offset < end)
            return false;
        free_space_give(queue, (extent){end, run->offset - end});
        end = used_run_end(queue, run);
    }
    free_space_give(queue, (extent){end, space_size(queue) - end});
    return true;
}

static void index_entries(pq *queue)
{
    enum { AHEAD = 16 };
    uint64_t newest = queue->index->newest;
    int64_t time = 0;
    queue->index->products = queue->index->bytes = 0;
    bucket_refill refill =
        buckets_begin(queue, &queue->buckets, BUCKETS_PER_SLOT * queue->limits.slots);
    for (uint64_t tally = queue->marks->evicted.tally + 1; tally <= newest; tally++) {
        slot *entry = order_at(queue, tally);
        if (tally + AHEAD <= newest)
            __builtin_prefetch(signatures_bucket(queue, order_at(queue, tally + AHEAD)->signature));
        if (entry->inserted < time)
            entry->inserted = time;
        time = entry->inserted;
        order_append(queue, entry);
        if (slot_is_signed(entry))
            signatures_add(queue, entry);
    }
    buckets_end(&refill);
}

static void index_slots(pq *queue)
{
    index_state *index = queue->index;
    index->slots_touched = index->slots_used = index->spare_slot = index->zombies = 0;
    index->zombie_bytes = 0;
    for (uint32_t number = (uint32_t)queue->limits.slots; number > 0; number--) {
        slot *entry = slot_at(queue, number);
        if (entry->state == SLOT_ZOMBIE)
            pins_add_zombie(queue, entry);
        if (entry->state != SLOT_FREE) {
            index->slots_used++;
            index->slots_touched = MAX(index->slots_touched, number);
        } else if (index->slots_touched) {
            queue->chain[number] = index->spare_slot;
            index->spare_slot = number;
        }
    }
}

static void *index_history(void *queue)
{
    history_reindex(queue);
    return NULL;
}

/* A long history takes as long as all the rest, and shares nothing with it. */
static void index_all(pq *queue, used_run *runs)
{
    pthread_t helper;
    bool helped = history_count(queue) >= LONG_HISTORY &&
                  thread_start(&helper, index_history, queue, NULL) == PQ_OK;
    if (!index_space(queue, runs)) {
        resolve_overlaps(queue, runs);
        if (!index_space(queue, runs))
            index_broken(queue);
    }
    index_entries(queue);
    index_slots(queue);
    if (helped)
        pthread_join(helper, NULL);
    else
        history_reindex(queue);
}

pq_status rebuild(pq *queue, rebuild_cause cause, pq_error *error)
{
    shared_state *shared = queue->shared;
    shared->health = INDEX_BROKEN;
    used_run *runs = used_space_room(queue);
    if (!runs)
        return error_system(error, "cannot rebuild the indexes of the queue %s", queue->path);
    shared->health = INDEX_CHANGING;
    queue->marks->dirty = true;
    shared->orphans = false;
    in_order();
    salvage(queue, cause);
    index_all(queue, runs);
    free(runs);
    queue->index->version = RUNTIME_VERSION;
    queue->counters->recoveries++;
    shared->burials++;
    if (index_is_broken(queue))
        return error_set(error, PQ_DAMAGED,
                         "another program is overwriting the queue %s: stop that, and try again",
                         queue->path);
    in_order();
    shared->health = INDEX_SOUND;
    event_signal(queue, PQ_EVENT_PRODUCTS);
    return PQ_OK;
}
