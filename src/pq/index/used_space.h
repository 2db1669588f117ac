/* The used parts of the data area, in order, straight from the slots. */
#pragma once

#include "pq/file/slot.h"

/* The records of slots `first` to `last`, each of which starts where the one before ends. */
typedef struct used_run {
    uint64_t offset;
    uint32_t first, last;
} used_run;

/* Room to list and sort them in, which the caller frees; NULL if there is none. */
used_run *used_space_room(const pq *queue);

/* Returns how many there are, from the start of that room. Unless `joined`, each is one slot. */
size_t used_space_list(pq *queue, used_run *runs, bool joined);

static inline uint64_t used_run_end(pq *queue, const used_run *run)
{
    return extent_end(slot_extent(slot_at(queue, run->last)));
}
