#include "relay/link/held_start.h"

#include "base/bytes.h"

pq_status held_start_afresh(pq_reader *reader, pq_cursor *cursor, pq_error *error)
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

pq_status held_start_from_position(pq_reader *reader, pq_cursor *cursor, bool only_held,
                                   pq_error *error)
{
    uint64_t claimed = pq_reader_position(reader).seq;
    if (claimed > pq_cursor_live(cursor, NULL).seq)
        return go_back_to_hold(reader, cursor, error);
    if (claimed < pq_cursor_position(cursor).seq)
        return bring_hold_back(reader, cursor, only_held, error);
    return PQ_OK;
}
