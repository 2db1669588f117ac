/* A cursor's position in the file. It has three pairs of marks: `moved` is where it stands; `saved`
 * is where it stood when a sync began, in case a power cut takes products that `moved` relies on;
 * and `live` is unsynced progress, which counts only until the machine restarts. */
#pragma once

#include "pq/file/internal.h"

/* Where it stands. All zeros if it has no position. Its opener needs no lock for this. */
cursor_mark mark_current(const file_cursor *cursor);

void mark_move(const pq *queue, file_cursor *cursor, const pq_position *position);

/* The same, leaving the live mark in force throughout. */
void mark_move_behind(const pq *queue, file_cursor *cursor, const pq_position *position);

/* At the start of a sync. The last mark that is known to be safe is left alone. */
void mark_save(const pq *queue, file_cursor *cursor);

/* These two are the opener's, and need no lock. `stamp` must rise, from above mark_live()'s. */
void mark_step(const pq *queue, file_cursor *cursor, const pq_position *position, uint64_t note,
               uint64_t stamp);
cursor_mark mark_live(const pq *queue, const file_cursor *cursor);

/* At recovery: erases the marks that rely on entries which did not survive. */
void mark_recover(const pq *queue, file_cursor *cursor);
