/* The one path of recovery: decide which slots stand, and derive every index from them. It can be
 * killed at any point and run again. */
#pragma once

#include "pq/file/internal.h"

typedef enum rebuild_cause {
    REBUILD_RUNNING, /* a writer died, or an index is broken; no page was lost */
    REBUILD_CRASH,   /* the first opener found the file dirty; any unsynced page may be lost */
    REBUILD_UNSEALED /* the first opener found a clean file's marks or free space altered */
} rebuild_cause;

/* False only if the header was overwritten. */
static inline bool marks_are_plausible(const pq *queue)
{
    const file_marks *marks = queue->marks;
    return marks->evicted.tally <= marks->floor && marks->floor <= marks->watermark &&
           marks->watermark - marks->evicted.tally <= queue->limits.slots &&
           marks->evicted.tally <= marks->evicted.seq && marks->evicted.seq <= marks->last_seq &&
           marks->watermark <= marks->last_seq && marks->last_seq <= marks->ceiling &&
           marks->floor_seq <= marks->last_seq && marks->ceiling < SEQ_LIMIT;
}

pq_status rebuild(pq *queue, rebuild_cause cause, pq_error *error);
