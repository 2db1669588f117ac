/* Where a source starts. The receiver's word is checked against the hold, so that nothing held is
 * skipped, and nothing that the hold passed over counts as lost. */
#include "relay/link/source/internal.h"

#include "base/bytes.h"

/* The receiver has no position, and `reader` is where it asked to start: not after the hold. */
static pq_status start_afresh(pq_reader *reader, pq_cursor *cursor, pq_error *error)
{
    pq_position held = pq_cursor_position(cursor);
    return pq_reader_position(reader).seq > held.seq ? pq_reader_seek(reader, &held, error) : PQ_OK;
}

/* It came that far under another name, or by other lines. What is older than the hold was never
 * held for it, and is not sent again. */
static pq_status go_back_to_hold(pq_reader *reader, pq_cursor *cursor, pq_error *error)
{
    pq_position claimed = pq_reader_position(reader), held = pq_cursor_position(cursor);
    pq_status status = pq_reader_seek_time(reader, pq_cursor_past_of(cursor).declared_at, error);
    uint64_t declared = pq_reader_position(reader).seq;
    if (status != PQ_OK || (declared > held.seq && declared < claimed.seq))
        return status;
    return pq_reader_seek(reader, declared <= held.seq ? &held : &claimed, error);
}

/* Eviction goes on until the hold is back, so look again after each move. */
static pq_status bring_hold_back(pq_reader *reader, pq_cursor *cursor, bool only_held,
                                 pq_error *error)
{
    pq_position claimed = pq_reader_position(reader), start;
    pq_cursor_past past = pq_cursor_past_of(cursor);
    uint64_t passed = only_held && claimed.seq >= past.passed_after
                          ? MIN(past.passed_through, pq_cursor_position(cursor).seq)
                          : 0;
    for (;;) {
        pq_status status = pq_reader_seek_time(reader, 0, error);
        if (status != PQ_OK)
            return status;
        pq_position oldest = pq_reader_position(reader);
        start = claimed.seq < oldest.seq && oldest.seq <= passed ? oldest : claimed;
        if (start.seq == pq_cursor_position(cursor).seq)
            return pq_reader_seek(reader, &start, error);
        if ((status = pq_cursor_move(cursor, &start, error)) != PQ_OK)
            return status;
    }
}

/* `reader` is at the receiver's position. The hold goes back there if it is further on.
 * `only_held`: the link carries nothing but what the hold's lines select. */
static pq_status start_from_position(pq_reader *reader, pq_cursor *cursor, bool only_held,
                                     pq_error *error)
{
    uint64_t claimed = pq_reader_position(reader).seq;
    if (claimed > pq_cursor_live(cursor, NULL).seq)
        return go_back_to_hold(reader, cursor, error);
    if (claimed < pq_cursor_position(cursor).seq)
        return bring_hold_back(reader, cursor, only_held, error);
    return PQ_OK;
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
        return start_afresh(self->reader, setup->cursor, error);
    return start_from_position(self->reader, setup->cursor, setup->held == setup->selection, error);
}

/* Squares the cursor with where the receiver starts. */
static pq_status take_up_cursor(queue_source *self, bool afresh, pq_error *error)
{
    pq_cursor *cursor = self->setup.cursor;
    pq_status status = PQ_OK;
    if (afresh && self->sent.seq < pq_cursor_position(cursor).seq)
        status = pq_cursor_move(cursor, &self->sent, error);
    if (status == PQ_OK && !self->setup.held)
        status = source_store_selection(self, self->setup.selection, error);
    /* It starts beyond all that was ever sent under this cursor. */
    if (self->sent.seq > pq_cursor_live(cursor, NULL).seq)
        note_lost(self, self->sent.seq);
    return status;
}

/* A receiver that is owed some of what was evicted starts before all of that, and so meets a gap;
 * in a later session too, if it stores this position and no more. */
static pq_status seek_time(queue_source *self, int64_t since, pq_error *error)
{
    int64_t owed = self->setup.held ? 0 : self->setup.owed_since;
    pq_status status = pq_reader_seek_time(self->reader, since, error);
    pq_position there = pq_reader_position(self->reader), first = {.time = owed};
    if (status != PQ_OK || !owed || owed < since || there.time < owed)
        return status;
    memcpy(first.queue_id, there.queue_id, QUEUE_ID_SIZE);
    return pq_reader_seek(self->reader, &first, error);
}

pq_status source_start(queue_source *self, const pq_position *from, int64_t since, pq_error *error)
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
        status = seek_time(self, since, error);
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
    usw_found first = self->source.peek(&self->source, error);
    if (!is_replacement(self))
        self->foreign = (pq_position){0};
    return first == USW_FOUND_FAULT ? error->status : PQ_OK;
}
