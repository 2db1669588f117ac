/* Invariants:
 *
 * - Entries leave strictly oldest first, so marks->evicted alone says which are gone.
 * - Nothing leaves unless the product will then fit. A rehearsal frees extents, and no slot, until
 *   it does; one that fails is undone before the lock is let go.
 * - Eviction passes neither a hold (turn.evictable) nor the floor that a finished sync has recorded
 *   (safe_floor). So after a power cut, only records at or below the floor can be overwritten.
 * - A pinned entry leaves in its turn like any other, but keeps its slot and extent, as a zombie,
 *   until no pin covers it. It counts for no room.
 * - The store to marks->evicted.seq commits an eviction. A rebuild finishes one that a kill cut
 *   short after it, and derives the free space anew, so a kill in a rehearsal loses nothing.
 */
#include "pq/write/eviction.h"

#include "base/clock.h"
#include "base/units.h"
#include "pq/arrival.h"
#include "pq/cursor/hold.h"
#include "pq/file/record.h"
#include "pq/index/free_space.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/index/signatures.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/read/pins.h"
#include "pq/sync/internal.h"
#include "pq/write/pace.h"
#include "pq/write/partial.h"

/* Deaths and hold-max signal no event. */
#define LOOK_AGAIN (250 * MILLISECOND)

pq_status eviction_check_size(const pq *queue, uint64_t description_size, uint64_t size,
                              pq_error *error)
{
    if (size <= queue->limits.max_product &&
        record_length(description_size, size) <= space_size(queue))
        return PQ_OK;
    return error_set(error, PQ_TOO_BIG,
                     "too big: %s bytes, and the queue %s takes at most %s (its max-product, with "
                     "room for a description): enlarge it with \"pqrelay resize\"",
                     show_count(size).text, queue->path,
                     show_count(queue->limits.max_product).text);
}

static void count_eviction(pq *queue, const slot *entry)
{
    file_counters *counters = queue->counters;
    int64_t now = order_now(queue), stay = now - MIN(MAX(entry->inserted, 0), now);
    if (!(counters->evicted || counters->evicted_bytes) || stay < counters->shortest_stay) {
        counters->shortest_stay = stay;
        counters->shortest_stay_bytes = order_after(queue, entry->tally - 1).bytes;
        counters->shortest_stay_slots = queue->index->slots_used;
    }
    counters->evicted += slot_is_counted(entry);
    counters->evicted_bytes += entry->size;
}

/* Evictions come in order, so the buckets that the next ones will touch can be fetched early. */
static void prefetch_for_eviction(pq *queue, uint64_t tally)
{
    enum { AHEAD = 6 };
    if (tally + 2 * AHEAD > queue->index->newest)
        return;
    const uint8_t *signature = order_at(queue, tally + 2 * AHEAD)->signature;
    __builtin_prefetch(signatures_bucket(queue, signature));
    __builtin_prefetch(history_bucket(queue, signature));
    signature = order_at(queue, tally + AHEAD)->signature;
    signatures_prefetch_chain(queue, *signatures_bucket(queue, signature), false);
}

/* Its extent is free already, unless it is pinned. */
static void evict_oldest(pq *queue)
{
    file_marks *marks = queue->marks;
    slot *entry = order_at(queue, marks->evicted.tally + 1);
    prefetch_for_eviction(queue, entry->tally);
    if (entry->state == SLOT_PRODUCT)
        count_eviction(queue, entry);
    if (slot_is_signed(entry)) {
        history_add(queue, entry->signature);
        signatures_remove(queue, entry);
    }
    in_order();
    marks->evicted.seq = entry->seq; /* the commit point */
    in_order();
    marks->evicted.time = entry->inserted;
    marks->evicted.proof = slot_proof(entry);
    marks->evicted.tally = entry->tally;
    if (pins_cover(queue, entry->seq))
        pins_add_zombie(queue, entry);
    else
        slot_give(queue, entry);
}

/* Frees extents from the oldest on, touching no slot, until there is room. *through is how far. */
static bool rehearse(pq *queue, uint64_t length, uint64_t *through)
{
    bool has_slot = slot_is_spare(queue), has_space = free_space_fits(queue, length);
    while (!(has_slot && has_space) && *through < queue->turn.evictable) {
        const slot *entry = order_at(queue, *through + 1);
        if (index_is_broken(queue) || !slot_is_sound(queue, entry)) {
            index_broken(queue);
            return false;
        }
        ++*through;
        if (!pins_cover(queue, entry->seq)) {
            has_slot = true;
            has_space |= free_space_give(queue, slot_extent(entry)) >= length;
        }
    }
    return has_slot && has_space;
}

static void undo_rehearsal(pq *queue, uint64_t through)
{
    for (; through > queue->marks->evicted.tally && !index_is_broken(queue); through--) {
        const slot *entry = order_at(queue, through);
        if (!pins_cover(queue, entry->seq))
            free_space_take_back(queue, slot_extent(entry));
    }
}

static eviction_verdict make_room(pq *queue, uint64_t length, uint64_t size)
{
    if (!queue->turn.surveyed) {
        pins_survey(queue);
        queue->turn.evictable = holds_allow(queue, size);
        queue->turn.surveyed = true;
    }
    uint64_t through = queue->marks->evicted.tally;
    bool fits = rehearse(queue, length, &through);
    if (fits && through <= MAX(queue->shared->safe_floor, queue->marks->evicted.tally)) {
        while (queue->marks->evicted.tally < through && !index_is_broken(queue))
            evict_oldest(queue);
        return ROOM_MADE;
    }
    undo_rehearsal(queue, through);
    if (!fits)
        return through < queue->index->newest ? ROOM_HELD : ROOM_CROWDED;
    queue->shared->wanted_floor = MAX(queue->shared->wanted_floor, through);
    return ROOM_AFTER_SYNC;
}

static eviction_verdict find_room(pq *queue, const eviction_request *request, slot *draft)
{
    uint64_t length = slot_extent(draft).length;
    if (!sync_allows(queue, 1))
        return ROOM_AFTER_SYNC;
    if (!request->arrival && !queue->turn.shared_out && holds_fill_local_share(queue, draft->size))
        return ROOM_HELD;
    queue->turn.shared_out = true;
    if (request->paced && !pace_allows(queue, draft->size))
        return ROOM_PACED;
    change_begin(queue);
    if (slot_is_spare(queue) && free_space_take(queue, length, &draft->offset))
        return ROOM_MADE;
    eviction_verdict verdict = make_room(queue, length, draft->size);
    if (verdict == ROOM_MADE && !free_space_take(queue, length, &draft->offset))
        index_broken(queue);
    return verdict;
}

slot *eviction_reserve(pq *queue, eviction_request *request, slot draft)
{
    draft.state = SLOT_DRAFT;
    request->size = draft.size;
    request->verdict = find_room(queue, request, &draft);
    slot *reserved = request->verdict == ROOM_MADE ? slot_take(queue) : NULL;
    if (index_is_broken(queue))
        request->verdict = ROOM_RETRY;
    if (!reserved)
        return NULL;
    if (request->paced)
        pace_count(queue, draft.size);
    if (draft.seq == queue->self)
        handle_entry(queue, queue->self)->drafts++;
    slot_write(queue, reserved, draft);
    return reserved;
}

void eviction_release(pq *queue, slot *draft)
{
    change_begin(queue);
    extent freed = slot_extent(draft);
    if (draft->seq == queue->self)
        handle_entry(queue, queue->self)->drafts--;
    slot_give(queue, draft);
    free_space_give(queue, freed);
}

static void explain(pq *queue, const eviction_request *request, pq_error *reason)
{
    uint64_t evictable = holds_allow(queue, request->size);
    int pid = pins_complain(queue, order_position(queue, evictable).seq);
    if (pid)
        error_fill(reason, PQ_BUSY,
                   "no room in the queue %s: pid %d is still reading what would have to go; if it "
                   "is stopped, continue it or end it",
                   queue->path, pid);
    else
        error_fill(reason, PQ_BUSY,
                   "no room in the queue %s while other large products are being written: wait, or "
                   "enlarge it with \"pqrelay resize\"",
                   queue->path);
    if (request->verdict == ROOM_HELD)
        holds_blame(queue, request->size, reason);
}

/* A note is not worth taking while room will come from a hold. */
static bool reclaim(pq *queue, bool held)
{
    bool due = clock_steady() - queue->shared->reaped_at >= LOOK_AGAIN / 2;
    return (due && handles_reap(queue)) || partials_reclaim(queue, held ? PQ_NOTE_MAX + 1 : 0);
}

pq_status eviction_unlock_and_wait(pq *queue, eviction_request *request, pq_error *error)
{
    bool paced = request->verdict == ROOM_PACED;
    if (request->verdict != ROOM_HELD && request->verdict != ROOM_CROWDED && !paced) {
        queue_unlock(queue);
        return request->verdict == ROOM_AFTER_SYNC ? sync_for_room(queue, request->arrival, error)
                                                   : PQ_OK;
    }
    if (!paced && reclaim(queue, request->verdict == ROOM_HELD)) {
        queue_unlock(queue);
        return PQ_OK;
    }
    bool waits = !request->arrival && !queue->options.no_wait;
    uint32_t heard = waits ? event_subscribe(queue, PQ_EVENT_ROOM) : 0;
    pq_error reason;
    if (paced)
        pace_blame(queue, &reason);
    else
        explain(queue, request, &reason);
    queue_unlock(queue);
    if (!waits || !wait_goes_on(queue, &request->waiting, reason.message))
        return error_set(error, PQ_BUSY, "%s", reason.message);
    if (event_wait(queue, PQ_EVENT_ROOM, heard, LOOK_AGAIN) == PQ_INTERRUPTED)
        return error_set(error, PQ_INTERRUPTED, "interrupted: %s", reason.message);
    return PQ_OK;
}
