/* The one path of recovery: decide which slots stand, and derive every index from them. It can be
 * killed at any point and run again. */
#pragma once

#include "pq/queue.h"

typedef enum rebuild_cause {
    REBUILD_RUNNING, /* a writer died, or an index is broken; no page was lost */
    REBUILD_CRASH,   /* the first opener found the file dirty; any unsynced page may be lost */
    REBUILD_UNSEALED /* the first opener found a clean file's marks or free space altered */
} rebuild_cause;

pq_status rebuild(pq *queue, rebuild_cause cause, pq_error *error);
