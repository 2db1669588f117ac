/* A file larger than the queue would overrun any reader that is slower than its source. So its
 * segments, and nothing else, wait for the readers on this machine that gather files: the filing
 * cursors with no hold, and the PQ_READ_PACING readers. They keep within half the queue of them.
 * One that stands still is given up on. Call with the lock. */
#pragma once

#include "pq/file/internal.h"

/* Whether this is a segment of such a file. Needs no lock. */
bool pace_applies(const pq *queue, const pq_info *info);

/* Whether such a segment may have room now; and that it has got it. */
bool pace_allows(pq *queue, uint64_t size);
void pace_count(pq *queue, uint64_t size);

/* Says who is waited for. */
void pace_blame(pq *queue, pq_error *reason);

/* Wakes the writers, if a reader that has gone from one number to another lets them go on. Needs no
 * lock. */
void pace_note_move(const pq *queue, uint64_t from, uint64_t to);
