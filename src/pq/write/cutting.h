/* Whether a local product goes in whole or is cut. Call without the lock. */
#pragma once

#include "pq/file/internal.h"
#include "product/cutter.h"

/* *info has its defaults. `size` is info->size, or, if that is unknown, what has come so far.
 * Leaves *cutting alone if so much goes whole, as all that fits does when it cannot be cut. */
pq_status cutting_choose(pq *queue, const pq_info *info, cutter_input kind, uint64_t size,
                         uint64_t split, cutter **cutting, pq_error *error);
