/* Where a held link starts. The receiver's word is checked against the hold, so that nothing held
 * is skipped, and nothing that the hold passed over counts as lost. */
#pragma once

#include "pq/cursor.h"
#include "pq/reader.h"

/* The receiver has no position, and `reader` is where it asked to start: not after the hold. */
pq_status held_start_afresh(pq_reader *reader, pq_cursor *cursor, pq_error *error);

/* `reader` is at the receiver's position. The hold goes back there if it is further on.
 * `only_held`: the link carries nothing but what the hold's lines select. */
pq_status held_start_from_position(pq_reader *reader, pq_cursor *cursor, bool only_held,
                                   pq_error *error);
