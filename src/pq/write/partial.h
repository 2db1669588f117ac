/* A partial product: the reservation that an inbound cursor owns, and that outlives its process. */
#pragma once

#include "pq/file/slot.h"

static inline uint64_t partial_owner(const pq *queue, const file_cursor *cursor)
{
    return OWNER_CURSOR + (uint64_t)(cursor - queue->cursors);
}

/* NULL if the cursor has none. */
slot *partial_of(pq *queue, const file_cursor *cursor);

void partial_drop(pq *queue, file_cursor *cursor);

/* Drops those that nobody has filled for a minute, if they have `least` bytes. True if there were
 * any. */
bool partials_reclaim(pq *queue, uint64_t least);
