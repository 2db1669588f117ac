/* Invariants:
 *
 * - At most one thing is in hand, and the reader is just past it. position() is just before it, so
 *   a receiver is never told of a position beyond what it was sent whole.
 * - The hold moves on only to a position that the receiver calls durable, that is in this queue,
 *   and that is not beyond `sent`. The cursor's live position is at least the last one told.
 * - Whatever file is selected and passed without being sent is a gap, and pq_cursor_lost() has
 * noted it before the hold can pass it. A held product that is too big is not passed at all.
 * - After a change of selection, nothing is sent until what it leaves out has been logged.
 * - A receiver with another queue's position keeps it until it has had the gap that says so.
 * - Content that is lent stays pinned. When an insert needs that room, the product in hand is put
 *   back; if what is lent does not return in time, the session ends.
 */
#include "relay/link/queue_source.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/link/held_start.h"
#include "relay/link/narrowing.h"

#include <stdlib.h>

#define LOAN_GRACE (50 * MILLISECOND)
#define HOLDING_UP "it fell so far behind that it was holding up inserts"
#define REFUSALS_TOLD_EVERY MINUTE

struct queue_source {
    usw_source source;
    queue_source_setup setup;
    pq_reader *reader;
    pq_product product;
    usw_found in_hand;   /* USW_FOUND_NOTHING if there is nothing */
    pq_position foreign; /* the receiver's, if this queue cannot have issued it */
    pq_position sent;    /* the furthest that a receiver can have been told of */
    uint64_t last_seq;
    bool lending;
    int64_t in_the_way_since;
    narrowing *change;    /* nothing is sent until it is done */
    pq_gap_entry *untold; /* losses to narrower selections, which are sent first */
    size_t untold_count;
    int64_t told_before; /* the receiver knows of those that ended before this */
    pq_gap refused;      /* not yet in the program's log */
    int64_t refusals_told;
    pq_error fault; /* of a call that cannot fail, for the next peek */
};

static void log_gap(queue_source *self, const pq_gap *gap)
{
    if (!self->setup.who)
        return;
    log_warn("gap for %s: %s", self->setup.receiver, gap_show(gap).text);
    pq_gap_log(self->setup.queue, gap, self->setup.who, NULL);
}

static void note_lost(queue_source *self, uint64_t seq)
{
    if (self->setup.cursor)
        pq_cursor_lost(self->setup.cursor, seq);
}

/* Takes up a loss that happened here. Only this selection met it, so the gap names its feeds. */
static usw_found hold_own_gap(queue_source *self, const char *where)
{
    pq_gap *gap = &self->source.gap;
    const char *feeds = self->setup.feeds;
    text_copy(gap->where, sizeof gap->where, where);
    if (!*gap->feeds && feeds && strlen(feeds) < sizeof gap->feeds) {
        text_copy(gap->feeds, sizeof gap->feeds, feeds);
        store64(gap->id, checksum_seeded(feeds, strlen(feeds), load64(gap->id)));
    }
    note_lost(self, pq_reader_position(self->reader).seq);
    log_gap(self, gap);
    return USW_FOUND_GAP;
}

static void tell_refusals(queue_source *self)
{
    pq_gap *gap = &self->refused;
    if (!gap->count)
        return;
    log_gap(self, gap);
    if (self->setup.allowed)
        log_warn("some lines that hold for %s do not admit it; mend their host or key=",
                 self->setup.receiver);
    else
        log_warn(
            "%s does not accept all that this line selects; narrow the line, or widen its ACCEPT",
            self->setup.receiver);
    *gap = (pq_gap){0};
    self->refusals_told = clock_steady();
}

static usw_found pass_refused(queue_source *self)
{
    pq_gap *gap = &self->refused;
    if (!gap->count) { /* one entry in the gap log, however it grows */
        *gap = (pq_gap){.reason = PQ_GAP_REFUSED, .from = self->product.inserted};
        text_copy(gap->where, sizeof gap->where, self->setup.receiver);
        gap_identify(gap, pq_id(self->setup.queue), self->product.seq);
    }
    gap->count += product_is_counted(&self->product.info);
    gap->to = self->product.inserted;
    note_lost(self, self->product.seq);
    return USW_FOUND_NOT_YET;
}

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
        return pass_refused(self);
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
        return *self->source.gap.where ? USW_FOUND_GAP : hold_own_gap(self, self->setup.relay);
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

static pq_status store_selection(const queue_source *self, const selector *selection,
                                 pq_error *error)
{
    return (self->setup.unproven ? pq_cursor_select_unproven : pq_cursor_select)(self->setup.cursor,
                                                                                 selection, error);
}

static bool is_untold(const queue_source *self, const pq_gap_entry *entry)
{
    return entry->gap.reason == PQ_GAP_RELEASED && !*entry->gap.where &&
           entry->gap.to >= self->told_before &&
           !strncmp(entry->who, self->setup.who, sizeof entry->who - 1);
}

/* The gap log also has what the hold lost while its receiver was away. */
static pq_status finish_change(queue_source *self, pq_error *error)
{
    pq_status status = narrowing_step(self->change, error);
    if (status != PQ_OK)
        return status;
    narrowing_close(self->change);
    self->change = NULL;
    status = store_selection(self, self->setup.held, error);
    if (status != PQ_OK)
        return status;
    self->untold = must_alloc(PQ_GAP_LOG, sizeof *self->untold);
    return pq_gap_list(self->setup.queue, self->untold, &self->untold_count, error);
}

static usw_found find_next(queue_source *self, pq_error *error)
{
    if (pq_reader_finds_replacement(self->reader))
        return read_next(self, error);
    pq_status status = self->change ? finish_change(self, error) : PQ_OK;
    if (status != PQ_OK)
        return status == PQ_AGAIN ? USW_FOUND_NOT_YET : USW_FOUND_FAULT;
    while (self->untold_count) {
        const pq_gap_entry *entry = &self->untold[--self->untold_count];
        if (!is_untold(self, entry))
            continue;
        self->source.gap = entry->gap;
        text_copy(self->source.gap.where, sizeof self->source.gap.where, self->setup.relay);
        return USW_FOUND_GAP;
    }
    free(self->untold);
    self->untold = NULL;
    return read_next(self, error);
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
        self->change || self->untold ? find_next(self, error) : read_next(self, error);
    if (found == USW_FOUND_PRODUCT || found == USW_FOUND_GAP || found == USW_FOUND_END)
        self->in_hand = found;
    return found;
}

static void pass(usw_source *source)
{
    ((queue_source *)source)->in_hand = USW_FOUND_NOTHING;
}

static bool is_replacement(const queue_source *self)
{
    return self->in_hand == USW_FOUND_GAP && self->source.gap.reason == PQ_GAP_REPLACED &&
           !self->source.gap.hops && position_is_set(&self->foreign);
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

static bool is_ours(const queue_source *self, const pq_position *position)
{
    return !memcmp(position->queue_id, pq_id(self->setup.queue), QUEUE_ID_SIZE);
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

    self->in_hand =
        hold_own_gap(self, reason == PQ_GAP_TOO_BIG ? self->setup.receiver : self->setup.relay);
    return true;
}

static usw_lag lag(usw_source *source, const pq_position *after)
{
    queue_source *self = (queue_source *)source;
    if (clock_steady() - self->refusals_told >= REFUSALS_TOLD_EVERY)
        tell_refusals(self);
    pq_lag behind = {0};
    pq_lag_after(self->setup.queue, is_ours(self, after) ? after->seq : 0, &behind, NULL);
    return (usw_lag){behind.products, behind.bytes,
                     behind.oldest ? MAX(clock_wall() - behind.oldest, 0) : 0};
}

static pq_status start_at_hold(queue_source *self, bool afresh, pq_error *error)
{
    const queue_source_setup *setup = &self->setup;
    pq_position sent = pq_reader_position(self->reader);
    bool known = !afresh && sent.seq <= pq_cursor_live(setup->cursor, NULL).seq;
    pq_status status = narrowing_open(setup->queue, setup->cursor, setup->held,
                                      known ? &sent : NULL, setup->who, &self->change, error);
    if (status != PQ_OK || pq_reader_finds_replacement(self->reader))
        return status;
    if (afresh)
        return held_start_afresh(self->reader, setup->cursor, error);
    return held_start_from_position(self->reader, setup->cursor, setup->held == setup->selection,
                                    error);
}

/* Squares the cursor with where the receiver starts. */
static pq_status take_up_cursor(queue_source *self, bool afresh, pq_error *error)
{
    pq_cursor *cursor = self->setup.cursor;
    pq_status status = PQ_OK;
    if (afresh && self->sent.seq < pq_cursor_position(cursor).seq)
        status = pq_cursor_move(cursor, &self->sent, error);
    if (status == PQ_OK && !self->setup.held)
        status = store_selection(self, self->setup.selection, error);
    /* It starts beyond all that was ever sent under this cursor. */
    if (self->sent.seq > pq_cursor_live(cursor, NULL).seq)
        note_lost(self, self->sent.seq);
    return status;
}

static pq_status start(queue_source *self, const pq_position *from, int64_t since, pq_error *error)
{
    const queue_source_setup *setup = &self->setup;
    pq_stats stats = {0};
    pq_lag unsent;
    pq_status status = pq_lag_after(setup->queue, from->seq, &unsent, error);
    if (status == PQ_OK && setup->finite) /* it searches an index that may be on disk */
        status = pq_stat(setup->queue, &stats, error);
    if (status != PQ_OK)
        return status;
    self->last_seq = setup->finite ? stats.newest_seq : UINT64_MAX;
    unsigned flags = PQ_READ_UNVERIFIED | PQ_READ_YIELDING | PQ_READ_NO_WAIT | PQ_READ_SEGMENTS |
                     PQ_READ_RESERVED | (setup->guest ? PQ_READ_GUEST : 0);
    status = pq_reader_new(setup->queue, setup->selection, flags, &self->reader, error);
    if (status != PQ_OK)
        return status;
    bool afresh = !position_is_set(from);
    if (afresh || setup->rewind)
        status = pq_reader_seek_time(self->reader, since, error);
    afresh |=
        setup->rewind && is_ours(self, from) && pq_reader_position(self->reader).seq < from->seq;
    if (status == PQ_OK && !afresh)
        status = pq_reader_seek(self->reader, from, error);
    if (status == PQ_OK && setup->held)
        status = start_at_hold(self, afresh, error);
    self->sent = pq_reader_position(self->reader);
    if (status == PQ_OK && setup->cursor)
        status = take_up_cursor(self, afresh, error);
    self->told_before = position_is_set(from) ? from->time : self->sent.time;
    if (is_ours(self, from) && !unsent.products)
        self->told_before = INT64_MAX;
    if (status != PQ_OK)
        return status;
    self->foreign = *from;
    usw_found first = peek(&self->source, error);
    if (!is_replacement(self))
        self->foreign = (pq_position){0};
    return first == USW_FOUND_FAULT ? error->status : PQ_OK;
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
    self->refusals_told = clock_steady() - REFUSALS_TOLD_EVERY;
    pq_status status = start(self, from, since, error);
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
    tell_refusals(self);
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
