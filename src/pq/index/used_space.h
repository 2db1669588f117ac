/* The used parts of the data area, in order, straight from the slots. */
#pragma once

#include "pq/file/slot.h"

typedef struct used_extent {
    uint64_t offset;
    uint32_t slot;
} used_extent;

/* Room to list and sort them in, which the caller frees; NULL if there is none. */
used_extent *used_space_room(const pq *queue);

/* Returns how many there are, from the start of that room. */
size_t used_space_list(pq *queue, used_extent *occupied);
