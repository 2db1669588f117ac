/* A cursor's position in the file. It has three pairs of copies: `moved` is where it stands;
 * `saved` is where it stood when a sync began, in case a power cut takes products that `moved`
 * relies on; and `live` is unsynced progress, which counts only until the machine restarts. */
#pragma once

#include "pq/file/internal.h"

/* Where it stands. All zeros if it has no position. Its opener needs no lock for this. */
saved_position position_current(const file_cursor *cursor);

void position_move(const pq *queue, file_cursor *cursor, const pq_position *position);

/* The same, leaving the live copy in force throughout. */
void position_move_behind(const pq *queue, file_cursor *cursor, const pq_position *position);

/* At the start of a sync. The last copy that is known to be safe is left alone. */
void position_save(const pq *queue, file_cursor *cursor);

/* These two are the opener's, and need no lock. `serial` must rise, from above position_live()'s.
 */
void position_step(const pq *queue, file_cursor *cursor, const pq_position *position, uint64_t note,
                   uint64_t serial);
saved_position position_live(const pq *queue, const file_cursor *cursor);

/* At recovery: erases the copies that rely on entries which did not survive. */
void position_recover(const pq *queue, file_cursor *cursor);
