#include "pq/read/internal.h"

#include "base/clock.h"
#include "pq/cursor/loss.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/write/pace.h"

#include <stdlib.h>

enum { KEPT_FROM_GUESTS = 16 };

/* What the reader needs now. To widen the pins, the caller holds the lock. */
static void set_pins(pq_reader *reader)
{
    shared_reader *pins = reader->pins;
    const slot *next = reader_peek(reader);
    uint64_t low = reader->in_hand ? reader->in_hand : next ? next->seq : 0;
    uint64_t high = next ? reader->ahead[reader->count - 1].seq : reader->in_hand;
    if (reader->kept.low) {
        low = low ? MIN(low, reader->kept.low) : reader->kept.low;
        high = MAX(high, reader->kept.high);
    }
    uint64_t was = atomic_load_explicit(&pins->low, memory_order_relaxed);
    atomic_store_explicit(&pins->low, low, memory_order_release);
    atomic_store_explicit(&pins->high, high, memory_order_release);
    if (pins->in_the_way && (low != was || !low)) {
        pins->in_the_way = false;
        event_signal(reader->queue, PQ_EVENT_ROOM);
    }
    if (reader->flags & PQ_READ_PACING) {
        uint64_t seq = reader->position.seq;
        pace_note_move(reader->queue, atomic_exchange(&pins->pacing, seq + 1) - 1, seq);
    }
}

static void forget_ahead(pq_reader *reader)
{
    if (reader->next < reader->count)
        reader->window = MAX(reader->next, 2);
    reader->count = reader->next = 0;
}

static void go_to(pq_reader *reader, pq_position position)
{
    reader->position = reader->before = position;
    reader->count = reader->next = 0;
    reader->in_hand = reader->seen_seq = 0;
    set_pins(reader);
}

static shared_reader *claim_pins(const pq *queue)
{
    shared_state *shared = queue->shared;
    for (uint32_t i = 0; i < READERS; i++) {
        shared_reader *pins = &shared->readers[i];
        if (!handle_is_registered(queue, pins->owner)) {
            pins->low = pins->pacing = 0;
            pins->in_the_way = false;
            pins->owner = queue->self;
            shared->readers_used = MAX(shared->readers_used, i + 1);
            return pins;
        }
    }
    return NULL;
}

static bool has_room_for_guest(const pq *queue)
{
    unsigned taken = 0;
    for (uint32_t i = 0; i < MIN(queue->shared->readers_used, READERS); i++)
        taken += handle_is_registered(queue, queue->shared->readers[i].owner);
    return taken < READERS - KEPT_FROM_GUESTS;
}

pq_status pq_reader_new(pq *queue, const selector *selection, unsigned flags, pq_reader **made,
                        pq_error *error)
{
    pq_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_system(error, "cannot read the queue %s", queue->path);
    reader->queue = queue;
    reader->selection = selection;
    reader->flags = flags;
    reader->window = READ_AHEAD;
    pq_status status = queue_lock(queue, error);
    if (status == PQ_OK) {
        if (flags & PQ_READ_GUEST && !has_room_for_guest(queue) &&
            !(handles_reap(queue) && has_room_for_guest(queue)))
            status = error_set(error, PQ_INVALID, "the queue has %d readers, and takes no more",
                               READERS - KEPT_FROM_GUESTS);
        else if ((reader->pins = claim_pins(queue)) ||
                 (handles_reap(queue) && (reader->pins = claim_pins(queue))))
            go_to(reader, order_position(queue, 0));
        else
            status = error_set(error, PQ_BUSY, "the queue %s has %d readers, the most it allows",
                               queue->path, READERS);
        queue_unlock(queue);
    }
    if (status == PQ_OK)
        *made = reader;
    else
        free(reader);
    return status;
}

void pq_reader_close(pq_reader *reader)
{
    if (!reader)
        return;
    reader->kept.low = 0;
    pq_reader_rest(reader);
    reader->pins->pacing = 0;
    reader->pins->owner = 0;
    selector_free(reader->own_selection);
    free(reader);
}

/* A number that recovery skipped was issued after the entry before it; in a restored queue, that
 * entry may be the later one. */
static bool could_have_issued(pq *queue, const pq_position *position, pq_position *found)
{
    if (memcmp(position->queue_id, queue->identity.id, QUEUE_ID_SIZE) != 0 ||
        position->seq > queue->marks->last_seq)
        return false;
    *found = order_position(queue, order_through_seq(queue, position->seq));
    if (found->seq > position->seq) {
        *found = *position;
        return true;
    }
    if (found->seq < position->seq)
        return !position->time || found->time <= position->time;
    return !position->proof || !found->proof || position->proof == found->proof;
}

pq_status pq_reader_seek(pq_reader *reader, const pq_position *position, pq_error *error)
{
    pq *queue = reader->queue;
    pq_position wanted = *position, found;
    do {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        reader->pending = (pq_gap){0};
        if (could_have_issued(queue, &wanted, &found)) {
            go_to(reader, found);
            continue;
        }
        go_to(reader, order_position(queue, 0));
        if (position_is_set(&wanted)) {
            reader->pending = (pq_gap){.reason = PQ_GAP_REPLACED, .from = wanted.time};
            gap_identify(&reader->pending, queue->identity.id,
                         wanted.seq ^ load64(wanted.queue_id));
        }
    } while (!queue_unlock(queue));
    return PQ_OK;
}

bool pq_reader_finds_replacement(const pq_reader *reader)
{
    return reader->pending.reason == PQ_GAP_REPLACED;
}

pq_status pq_reader_seek_time(pq_reader *reader, int64_t since, pq_error *error)
{
    pq *queue = reader->queue;
    reader->pending = (pq_gap){0};
    do {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        go_to(reader, order_position(queue, order_before_time(queue, since)));
    } while (!queue_unlock(queue));
    return PQ_OK;
}

static void copy_ahead(pq_reader *reader)
{
    pq *queue = reader->queue;
    uint64_t first = order_through_seq(queue, reader->position.seq), tally = first;
    uint64_t bytes = 0, most_bytes = MIN(4 * MIB, queue->limits.size / 32);
    uint64_t most = MIN(reader->window, queue->limits.slots / 32 + 1);
    reader->count = reader->next = 0;
    while (tally < queue->index->newest && reader->count < most) {
        const slot *entry = order_at(queue, tally + 1);
        __builtin_prefetch(entry + 32); /* most often, slots are used in turn */
        uint64_t length = slot_extent(entry).length;
        if (reader->count && bytes + length > most_bytes)
            break;
        bytes += length;
        reader->ahead[reader->count++] = *entry;
        tally++;
    }
    reader->window = MIN(2 * reader->window, READ_AHEAD);
    reader->seen_seq = tally == queue->index->newest ? queue->marks->last_seq : 0;
    if (reader->kept.low) {
        uint64_t kept = order_through_seq(queue, reader->kept.low - 1);
        bytes += order_after(queue, MIN(kept, first)).bytes - order_after(queue, first).bytes;
    }
    reader->pinned_bytes = bytes;
}

/* With no `gap` to tell it in, an overrun is left for the next call. */
static pq_status read_ahead(pq_reader *reader, pq_gap *gap, pq_error *error)
{
    pq *queue = reader->queue;
    for (;;) {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        reader->burials = queue->shared->burials;
        if (reader->position.seq < queue->marks->evicted.seq) {
            pq_position before = reader->position;
            if (gap) {
                *gap = loss_by_eviction(queue, &before);
                go_to(reader, order_position(queue, 0));
                reader->before = before;
            }
            queue_unlock(queue);
            return PQ_GAP;
        }
        copy_ahead(reader);
        set_pins(reader);
        if (queue_unlock(queue))
            return reader->count ? PQ_OK : PQ_END;
    }
}

static pq_status report_broken(pq *queue, pq_error *error)
{
    pq_status status = queue_lock(queue, error);
    if (status == PQ_OK) {
        index_broken(queue);
        queue_unlock(queue);
    }
    return status;
}

const slot *reader_peek_further(pq_reader *reader)
{
    if (!reader_peek(reader))
        read_ahead(reader, NULL, NULL);
    return reader_peek(reader);
}

void reader_pass(pq_reader *reader)
{
    const slot *entry = &reader->ahead[reader->next++];
    reader->position = slot_position(reader->queue, entry);
    reader->in_hand = entry->seq;
    reader->kept.high = MAX(reader->kept.high, entry->seq);
    set_pins(reader);
}

bool reader_must_await_disk(pq_reader *reader, const slot *entry)
{
    extent record = slot_extent(entry);
    if (entry->size > PQ_SMALL_MAX)
        record.length = MIN(record.length, PQ_RECORD_BINDING + (uint64_t)entry->description_size);
    return reader->flags & PQ_READ_NO_WAIT &&
           !pq_reader_is_ready(reader, reader->queue->data + record.offset, record.length);
}

pq_status reader_next_entry(pq_reader *reader, const slot **entry, pq_gap *gap, pq_error *error)
{
    pq *queue = reader->queue;
    reader->in_hand = 0;
    reader->before = reader->position;
    if (reader->pending.reason) {
        *gap = reader->pending;
        reader->pending.reason = 0;
        return PQ_GAP;
    }
    if (reader->burials != queue->shared->burials)
        pq_reader_narrow(reader);
    for (;;) {
        pq_status status = PQ_OK;
        if (!reader_peek(reader) && reader->seen_seq &&
            reader->seen_seq == queue->marks->last_seq) {
            set_pins(reader);
            return PQ_END;
        }
        if (!reader_peek(reader) && (status = read_ahead(reader, gap, error)) != PQ_OK)
            return status;
        *entry = &reader->ahead[reader->next];
        if (slot_is_sound(queue, *entry) && (*entry)->seq > reader->position.seq) {
            if (reader_must_await_disk(reader, *entry))
                return PQ_AGAIN;
            reader_pass(reader);
            return PQ_OK;
        }
        pq_reader_narrow(reader);
        if ((status = report_broken(queue, error)) != PQ_OK)
            return status;
    }
}

pq_status pq_wait(pq_reader *reader, int timeout_ms)
{
    const pq *queue = reader->queue;
    uint32_t heard = event_subscribe(queue, PQ_EVENT_PRODUCTS);
    if (reader_peek(reader) || reader->pending.reason || reader->seen_seq != queue->marks->last_seq)
        return PQ_OK;
    if (timeout_ms >= 0)
        return event_wait(queue, PQ_EVENT_PRODUCTS, heard, timeout_ms * MILLISECOND);
    pq_status status = event_wait(queue, PQ_EVENT_PRODUCTS, heard, DAY);
    return status == PQ_END ? PQ_OK : status;
}

pq_position pq_reader_position(const pq_reader *reader)
{
    return reader->position;
}

pq_position pq_reader_position_before(const pq_reader *reader)
{
    return reader->before;
}

void pq_reader_keep(pq_reader *reader, uint64_t seq)
{
    if (!reader->kept.low)
        reader->kept.high = reader->in_hand;
    reader->kept = (pinned_range){seq, MAX(reader->kept.high, seq)};
    set_pins(reader);
}

bool pq_reader_may_keep(const pq_reader *reader)
{
    const pq *queue = reader->queue;
    uint64_t share = queue->limits.size / 8;
    uint64_t entries = reader->kept.low ? reader->kept.high - reader->kept.low : 0;
    return !reader->pins->in_the_way && reader->pinned_bytes <= share &&
           queue->index->zombie_bytes <= share && entries <= queue->limits.slots / 8;
}

bool pq_reader_in_the_way(const pq_reader *reader)
{
    return reader->pins->in_the_way && reader->pins->low;
}

void pq_reader_narrow(pq_reader *reader)
{
    if (reader_peek(reader))
        reader->seen_seq = 0;
    forget_ahead(reader);
    set_pins(reader);
}

void pq_reader_rest(pq_reader *reader)
{
    reader->in_hand = 0;
    pq_reader_narrow(reader);
}
