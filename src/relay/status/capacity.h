/* What a queue's figures say about its size. */
#pragma once

#include "pq/inspect.h"

/* The fraction of its bytes or slots that is in use, whichever is more. */
double queue_fill(const pq_stats *stats);

/* How long a subscriber can be away: measured once the queue has filled, and until then projected
 * from the rate so far. Negative if there is nothing to go on. */
int64_t outage_covered(const pq_stats *stats);
