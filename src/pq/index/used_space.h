/* The used parts of the data area, in order, straight from the slots. */
#pragma once

#include "pq/file/slot.h"

typedef struct tile {
    uint64_t offset;
    uint32_t slot;
} tile;

/* `tiles` has room for one a slot. Returns how many it filled. */
size_t tiling_list(pq *queue, tile *tiles);
