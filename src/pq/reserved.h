/* Writing reserved products (product/segment.h). Every way in first makes the queue format 2. While
 * a program of release 1 has it open that cannot be done: then an arrival gets PQ_BUSY, and a local
 * product PQ_TOO_BIG. */
#pragma once

#include "product/cutter.h"

#include <pqrelay/pq.h>

/* pq_reserve() for the segment that the cutter has begun. pq_write() adds to the cutter, and
 * pq_commit() ends the segment. If the cutter's input is CUT_DESCRIBED it is an arrival. */
pq_status pq_reserve_segment(pq *queue, cutter *cutting, pq_draft **made, pq_error *error);

/* The cutter's salt for a file whose checksum is known: 0, unless other content has been cut here
 * under the same version. */
uint64_t pq_salt_for(pq *queue, const pq_info *file);

/* pq_insert() for a reserved product that is no segment. Its attributes begin with RESERVED_PREFIX.
 * `seq` may be NULL. */
pq_status pq_insert_reserved(pq *queue, pq_info *info, const void *content, uint64_t *seq,
                             pq_error *error);
