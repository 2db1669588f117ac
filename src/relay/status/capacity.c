#include "relay/status/capacity.h"

#include "base/bytes.h"
#include "base/clock.h"

double queue_fill(const pq_stats *stats)
{
    return MAX((double)stats->used_bytes / (double)stats->limits.size,
               (double)stats->used_slots / (double)stats->limits.slots);
}

int64_t outage_covered(const pq_stats *stats)
{
    if (stats->products < 2)
        return -1;
    int64_t age = MAX(clock_wall(), stats->newest_time) - MAX(stats->oldest_time, 0);
    return stats->has_evicted ? age : (int64_t)MIN((double)age / queue_fill(stats), 36500.0 * DAY);
}
