/* What the holds allow. */
#pragma once

#include "pq/file/internal.h"

/* Loops over the cursors in use. */
#define FOR_EACH_CURSOR(queue, cursor)                                                             \
    for (file_cursor * (cursor) = (queue)->cursors;                                                \
         (cursor) < (queue)->cursors + MIN((queue)->shared->cursors_used, PQ_CURSORS); (cursor)++) \
        if ((cursor)->kind)

static inline shared_cursor *cursor_shared(const pq *queue, const file_cursor *cursor)
{
    return &queue->shared->cursors[cursor - queue->cursors];
}

static inline bool cursor_holds(const file_cursor *cursor)
{
    return cursor->held && cursor->kind != PQ_CURSOR_INBOUND;
}

/* The sequence number after which a cursor in this queue still wants entries. */
uint64_t hold_start(const file_cursor *cursor);

/* The newest tally that the holds let go of, to make room for `incoming` bytes. */
uint64_t holds_allow(pq *queue, uint64_t incoming);

/* Whether a local source must leave the rest of the queue to inbound links. */
bool holds_fill_local_share(pq *queue, uint64_t incoming);

/* Marks the holds that keep the oldest of what is held as blocking, and says so in *reason. */
void holds_blame(pq *queue, uint64_t incoming, pq_error *reason);

/* After evictions: logs what holds have lost by their limits. */
void holds_log_overruns(pq *queue);

/* Logs what each hold of `old` keeps as a gap in the queue that takes its place. */
void holds_log_replacement(pq *old, pq *replacement);
