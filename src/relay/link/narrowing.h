/* A held reader's selection has changed. What was held under the old one, and the new one leaves
 * out, will never be delivered: it is counted, and logged as a gap, before the new one is stored.
 */
#pragma once

#include "pq/cursor.h"
#include "relay/config/config.h"

typedef struct narrowing narrowing;

/* `selection` and `who` (for the gap log) are borrowed. It looks at what the cursor holds, but
 * not before `sent` (may be NULL), which the reader has already. */
pq_status narrowing_open(pq *queue, pq_cursor *cursor, const selector *selection,
                         const pq_position *sent, const char *who, narrowing **made,
                         pq_error *error);

/* Works for a few milliseconds. PQ_AGAIN: there is more. PQ_OK: any gap is logged; now call
 * pq_cursor_select(). */
pq_status narrowing_step(narrowing *self, pq_error *error);

/* Accepts NULL. */
void narrowing_close(narrowing *self);

/* All of that for a STORE, RULES or SEND line, before its worker opens the cursor. The line need
 * not hold, since the edit that narrows it may also end its hold. */
pq_status narrowing_settle_line(pq *queue, const config_line *line, pq_error *error);
