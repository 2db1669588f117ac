#include "pq/index/used_space.h"

#include <stdlib.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

used_extent *used_space_room(const pq *queue)
{
    return malloc(2 * queue->limits.slots * sizeof(used_extent));
}

/* One pass of a radix sort. For millions, qsort() would take a third of a recovery. */
static void sort_by_digit(const used_extent *from, used_extent *to, size_t count, unsigned shift)
{
    size_t places[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].offset >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].offset >> shift) % DIGITS]++] = from[i];
}

size_t used_space_list(pq *queue, used_extent *occupied)
{
    size_t count = 0;
    for (uint32_t number = 1; number <= queue->limits.slots; number++) {
        const slot *entry = slot_at(queue, number);
        if (entry->state != SLOT_FREE && entry->description_size)
            occupied[count++] = (used_extent){entry->offset, number};
    }
    for (unsigned shift = 0; queue->limits.size >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(occupied, occupied + count, count, shift);
        sort_by_digit(occupied + count, occupied, count, shift + DIGIT_BITS);
    }
    return count;
}
