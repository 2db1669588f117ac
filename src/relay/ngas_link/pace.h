/* rate=, for a thread that may sleep. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "base/timetable.h"

#include <unistd.h>

/* Waits until more may be sent, and gives how much of `size` that is. *due starts at 0. */
static inline size_t ngas_pace(const timetable *rates, int64_t *due, size_t size)
{
    uint64_t rate = timetable_rate(rates);
    if (!rate)
        return size;
    int64_t now = clock_steady();
    if (*due > now)
        usleep((useconds_t)(*due - now));
    size = MIN(size, rate / 10 + 1);
    *due = MAX(*due, now - 10 * MILLISECOND) + (int64_t)(size * SECOND / rate);
    return size;
}
