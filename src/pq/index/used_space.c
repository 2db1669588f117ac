#include "pq/index/used_space.h"

#include <stdlib.h>

static int by_offset(const void *a, const void *b)
{
    uint64_t first = ((const used_extent *)a)->offset, second = ((const used_extent *)b)->offset;
    return (first > second) - (first < second);
}

size_t used_space_list(pq *queue, used_extent *occupied)
{
    size_t count = 0;
    for (uint32_t number = 1; number <= queue->limits.slots; number++) {
        const slot *entry = slot_at(queue, number);
        if (entry->state != SLOT_FREE && entry->description_size)
            occupied[count++] = (used_extent){entry->offset, number};
    }
    qsort(occupied, count, sizeof *occupied, by_offset);
    return count;
}
