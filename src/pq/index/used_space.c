#include "pq/index/used_space.h"

#include <stdlib.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

used_run *used_space_room(const pq *queue)
{
    return malloc(2 * queue->limits.slots * sizeof(used_run));
}

/* One pass of a radix sort. For millions, qsort() would take a third of a recovery. */
static void sort_by_digit(const used_run *from, used_run *to, size_t count, unsigned shift)
{
    size_t places[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].offset >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].offset >> shift) % DIGITS]++] = from[i];
}

size_t used_space_list(pq *queue, used_run *runs, bool joined)
{
    size_t count = 0;
    uint64_t end = 0;
    for (uint32_t number = 1; number <= queue->limits.slots; number++) {
        const slot *entry = slot_at(queue, number);
        if (!slot_has_extent(entry))
            continue;
        if (joined && count && entry->offset == end && runs[count - 1].last == number - 1)
            runs[count - 1].last = number;
        else
            runs[count++] = (used_run){entry->offset, number, number};
        end = extent_end(slot_extent(entry));
    }
    for (unsigned shift = 0; queue->limits.size >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(runs, runs + count, count, shift);
        sort_by_digit(runs + count, runs, count, shift + DIGIT_BITS);
    }
    return count;
}
