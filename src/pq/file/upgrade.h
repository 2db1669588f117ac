/* Making a queue format 2, which release 1 refuses. Call without the lock. */
#pragma once

#include "pq/file/slot.h"

/* Returns once the disk says format 2. pq/reserved.h has the failures. */
pq_status upgrade_format(pq *queue, bool arrival, pq_error *error);

/* To be called for each product before it gets room: upgrades if it is reserved. *reason is for its
 * slot. */
pq_status upgrade_for(pq *queue, const pq_info *info, bool arrival, uint8_t *reason,
                      pq_error *error);
