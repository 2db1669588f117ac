/* The first half of a rebuild: which slots stand. */
#pragma once

#include "pq/repair/rebuild.h"

/* Frees the slots that do not, and moves the marks to match. Afterwards index->newest is right, and
 * the order's ring names a slot for every tally; lost ones have a tombstone. */
void salvage(pq *queue, rebuild_cause cause);
