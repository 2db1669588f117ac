/* Invariants:
 *
 * - At most one thing is in hand, and the reader is just past it. position() is just before it, so
 *   a receiver is never told of a position beyond what it was sent whole.
 * - The hold moves on only to a position that the receiver calls durable, that is in this queue,
 *   and that is not beyond `sent`. The cursor's live position is at least the last one told.
 * - Whatever file is selected and passed without being sent is a gap, and pq_cursor_lost() has
 *   noted it before the hold can pass it. A held product that is too big is not passed at all.
 * - After a change of selection, nothing is sent until what it leaves out has been logged.
 * - A receiver with another queue's position keeps it until it has had the gap that says so.
 * - Content that is lent stays pinned. When an insert needs that room, the product in hand is put
 *   back; if what is lent does not return in time, the session ends.
 */
#include "relay/link/queue_source.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/link/source/internal.h"

#include <stdlib.h>

#define LOAN_GRACE (50 * MILLISECOND)
#define HOLDING_UP "it fell so far behind that it was holding up inserts"

_Static_assert((int)PQ_RECORD_BINDING == USW_RECORD_LEAD &&
                   (int)PQ_RECORD_ALIGN == USW_RECORD_ALIGN,
               "the queue's records are the wire's");

/* NULL if its padding still holds bytes of some older product, which are not this peer's; or if it
 * is large, since its end may be on disk. */
static const void *record_of(const pq_product *product)
{
    if (product->info.size > PQ_SMALL_MAX)
        return NULL;
    const uint8_t *record = (const uint8_t *)product->description - USW_RECORD_LEAD;
    const uint8_t *end = record + usw_record_size(product->description_size, product->info.size);
    for (const uint8_t *at = (const uint8_t *)product->content + product->info.size; at < end; at++)
        if (*at)
            return NULL;
    return record;
}

static usw_found take_product(queue_source *self)
{
    const pq_product *read = &self->product;
    if (read->seq > self->last_seq || (self->setup.until && read->inserted > self->setup.until))
        return USW_FOUND_END;
    if ((self->setup.accepted && !grant_admits(self->setup.accepted, &read->info)) ||
        (self->setup.allowed && !selector_matches(self->setup.allowed, &read->info)))
        return source_pass_refused(self);
    self->source.product = (usw_product){.info = read->info,
                                         .description = read->description,
                                         .description_size = read->description_size,
                                         .content = read->content,
                                         .record = record_of(read),
                                         .seq = read->seq,
                                         .inserted = read->inserted};
    return USW_FOUND_PRODUCT;
}

static usw_found read_next(queue_source *self, pq_error *error)
{
    pq_status status = pq_read(self->reader, &self->product, &self->source.gap, error);
    self->source.resting = status == PQ_AGAIN && pq_reader_awaits_turn(self->reader);
    switch (status) {
    case PQ_OK:
        return take_product(self);
    case PQ_GAP:
        return *self->source.gap.where ? USW_FOUND_GAP
                                       : source_hold_own_gap(self, self->setup.relay);
    case PQ_AGAIN:
        return USW_FOUND_NOT_YET;
    case PQ_END:
        return self->setup.finite || (self->setup.until && clock_wall() > self->setup.until)
                   ? USW_FOUND_END
                   : USW_FOUND_NOTHING;
    default:
        return USW_FOUND_FAULT;
    }
}

static usw_found peek(usw_source *source, pq_error *error)
{
    queue_source *self = (queue_source *)source;
    if (self->fault.status != PQ_OK) {
        *error = self->fault;
        return USW_FOUND_FAULT;
    }
    if (self->in_hand != USW_FOUND_NOTHING)
        return self->in_hand;
    usw_found found =
        self->change || self->untold ? source_find_untold(self, error) : USW_FOUND_NOTHING;
    if (found == USW_FOUND_NOTHING)
        found = read_next(self, error);
    if (found == USW_FOUND_PRODUCT || found == USW_FOUND_GAP || found == USW_FOUND_END)
        self->in_hand = found;
    return found;
}

static void pass(usw_source *source)
{
    ((queue_source *)source)->in_hand = USW_FOUND_NOTHING;
}

static pq_position position(usw_source *source)
{
    queue_source *self = (queue_source *)source;
    /* The receiver keeps its old position until it has been told of the gap. */
    if (is_replacement(self))
        return self->foreign;
    self->sent = self->in_hand == USW_FOUND_PRODUCT || self->in_hand == USW_FOUND_GAP
                     ? pq_reader_position_before(self->reader)
                     : pq_reader_position(self->reader);
    if (self->setup.cursor)
        pq_cursor_step(self->setup.cursor, &self->sent, 0);
    return self->sent;
}

static pq_status acknowledge(usw_source *source, const pq_position *position, pq_error *error)
{
    queue_source *self = (queue_source *)source;
    pq_cursor *cursor = self->setup.cursor;
    if (!cursor || !is_ours(self, position) || position->seq > self->sent.seq ||
        position->seq <= pq_cursor_position(cursor).seq ||
        !memcmp(position, &self->foreign, sizeof *position))
        return PQ_OK;
    if (self->refused.count) /* before the hold lets go of them */
        pq_gap_log(self->setup.queue, &self->refused, self->setup.who, NULL);
    pq_status status = pq_cursor_move(cursor, position, error);
    pq_cursor_step(cursor, &self->sent, 0);
    return status;
}

static bool is_ready(usw_source *source, uint64_t offset, size_t size)
{
    const uint8_t *content = source->product.content;
    source->resting = !pq_reader_is_ready(((queue_source *)source)->reader, content + offset, size);
    return !source->resting;
}

static bool may_lend(usw_source *source)
{
    const queue_source *self = (queue_source *)source;
    return !self->in_the_way_since && pq_reader_may_keep(self->reader);
}

static void keep(usw_source *source, uint64_t seq)
{
    queue_source *self = (queue_source *)source;
    self->lending = seq;
    pq_reader_keep(self->reader, seq);
}

static pq_status seek(usw_source *source, const pq_position *position, pq_error *error)
{
    queue_source *self = (queue_source *)source;
    pq_position to = *position;
    self->in_hand = USW_FOUND_NOTHING;
    self->sent = to;
    return pq_reader_seek(self->reader, &to, error);
}

/* The product in hand is read again later, or met as a gap. */
static void put_back(queue_source *self)
{
    pq_position before = pq_reader_position_before(self->reader);
    pq_error error;
    if (seek(&self->source, &before, &error) != PQ_OK)
        self->fault = error;
}

static bool is_held(const queue_source *self)
{
    return self->setup.cursor && pq_cursor_holds(self->setup.cursor, self->product.seq);
}

static bool forfeit(usw_source *source, pq_gap_reason reason)
{
    queue_source *self = (queue_source *)source;
    if (reason == PQ_GAP_DAMAGED) {
        pq_reader_verify(self->reader, &self->product, NULL);
        put_back(self);
        return true;
    }
    if (reason == PQ_GAP_TOO_BIG && is_held(self))
        return false;
    if (!product_is_counted(&self->product.info)) {
        note_lost(self, self->product.seq);
        pass(source);
        return true;
    }
    if (reason == PQ_GAP_TOO_BIG && self->setup.who)
        log_warn("%s runs a release too old to take segments; upgrade it", self->setup.receiver);
    int64_t time = self->product.inserted;
    source->gap = (pq_gap){.reason = (uint8_t)reason, .count = 1, .from = time, .to = time};
    gap_identify(&source->gap, pq_id(self->setup.queue), self->product.seq);

    self->in_hand = source_hold_own_gap(self, reason == PQ_GAP_TOO_BIG ? self->setup.receiver
                                                                       : self->setup.relay);
    return true;
}

static usw_lag lag(usw_source *source, const pq_position *after)
{
    queue_source *self = (queue_source *)source;
    if (clock_steady() >= self->refusals_due)
        source_tell_refusals(self);
    pq_lag behind = {0};
    pq_lag_after(self->setup.queue, is_ours(self, after) ? after->seq : 0, &behind, NULL);
    return (usw_lag){behind.products, behind.bytes,
                     behind.oldest ? MAX(clock_wall() - behind.oldest, 0) : 0};
}

pq_status queue_source_open(const queue_source_setup *setup, const pq_position *from, int64_t since,
                            queue_source **made, pq_error *error)
{
    queue_source *self = *made = must_alloc(1, sizeof *self);
    self->source = (usw_source){.peek = peek,
                                .pass = pass,
                                .position = position,
                                .acknowledge = acknowledge,
                                .is_ready = is_ready,
                                .prefetch = pq_prefetch,
                                .may_lend = may_lend,
                                .keep = keep,
                                .forfeit = forfeit,
                                .seek = seek,
                                .lag = lag};
    self->setup = *setup;
    self->in_hand = USW_FOUND_NOTHING;

    pq_status status = source_start(self, from, since, error);
    if (status != PQ_OK) {
        queue_source_close(self);
        *made = NULL;
    }
    return status;
}

void queue_source_close(queue_source *self)
{
    if (!self)
        return;
    source_tell_refusals(self);
    narrowing_close(self->change);
    free(self->untold);
    pq_reader_close(self->reader);
    free(self);
}

usw_source *queue_source_interface(queue_source *self)
{
    return &self->source;
}

void queue_source_leave_cursor(queue_source *self)
{
    self->setup.cursor = NULL;
    narrowing_close(self->change);
    self->change = NULL;
}

pq_status queue_source_let_go(queue_source *self, int64_t now, pq_error *error)
{
    if (!pq_reader_in_the_way(self->reader)) {
        self->in_the_way_since = 0;
        return PQ_OK;
    }
    if (!self->in_the_way_since)
        self->in_the_way_since = now;
    if (self->in_hand == USW_FOUND_PRODUCT)
        put_back(self);
    pq_reader_rest(self->reader);
    if (!self->lending || now - self->in_the_way_since < LOAN_GRACE)
        return PQ_OK;
    return error_set(error, PQ_NOT_FOUND, HOLDING_UP);
}

void queue_source_poll_on(const queue_source *self, poll_set *polled)
{
    if (self->in_the_way_since)
        poll_set_until(polled, clock_steady() + LOAN_GRACE / 10);
}

bool queue_source_make_way(queue_source *self, usw_session *session, int64_t now)
{
    if (pq_reader_in_the_way(self->reader))
        usw_session_drained(session);
    bool made = queue_source_let_go(self, now, NULL) == PQ_OK;
    if (self->in_the_way_since)
        usw_session_wake_by(session, now + LOAN_GRACE / 10);
    if (!made)
        usw_end(&session->ending, USW_BROKEN, HOLDING_UP);
    return made;
}
