/* A product that is too big for this queue, which is cut into segments as it arrives. */
#pragma once

#include "pq/cursor.h"

typedef struct cut_arrival cut_arrival;

/* How much of a product the cursor's last session left in segments; 0 if there is none. Ask only if
 * pq_draft_peek() gives 0. */
uint64_t cut_arrival_peek(pq_cursor *cursor);

/* Starts at `offset`, which is 0 or what cut_arrival_peek() gave. `cursor` may be NULL. With
 * `anew`, the run has no segment in common with an earlier one. PQ_DUPLICATE: it is known.
 * PQ_TOO_BIG: it cannot be cut. PQ_NOT_FOUND: it cannot be resumed. */
pq_status cut_arrival_open(pq *queue, pq_cursor *cursor, const pq_info *info, uint64_t offset,
                           bool anew, cut_arrival **made, pq_error *error);

/* After PQ_BUSY from either, make the same call again. The commit gives PQ_DAMAGED if the whole
 * fails its checksum, and then the run never ends. */
pq_status cut_arrival_write(cut_arrival *self, const void *bytes, size_t size, pq_error *error);
pq_status cut_arrival_commit(cut_arrival *self, pq_error *error);

/* Whether only the commit is left. */
bool cut_arrival_is_full(const cut_arrival *self);

/* With `keep`, the cursor's next session can resume it. Accepts NULL. */
void cut_arrival_close(cut_arrival *self, bool keep);
