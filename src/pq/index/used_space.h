/* The used parts of the data area, in order, straight from the slots. */
#pragma once

#include "pq/file/slot.h"

typedef struct used_extent {
    uint64_t offset;
    uint32_t slot;
} used_extent;

/* `occupied` has room for one a slot. Returns how many it filled. */
size_t used_space_list(pq *queue, used_extent *occupied);
