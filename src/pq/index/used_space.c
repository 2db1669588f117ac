#include "pq/index/used_space.h"

#include <stdlib.h>

static int by_offset(const void *a, const void *b)
{
    uint64_t first = ((const tile *)a)->offset, second = ((const tile *)b)->offset;
    return (first > second) - (first < second);
}

size_t tiling_list(pq *queue, tile *tiles)
{
    size_t count = 0;
    for (uint32_t number = 1; number <= queue->limits.slots; number++) {
        const slot *entry = slot_at(queue, number);
        if (entry->state != SLOT_FREE && entry->description_size)
            tiles[count++] = (tile){entry->offset, number};
    }
    qsort(tiles, count, sizeof *tiles, by_offset);
    return count;
}
