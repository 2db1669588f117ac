/* What operators do to a queue: delete, verify, resize, replace. */
#pragma once

#include <pqrelay/pq.h>

#include <stdbool.h>

/* Removes products by sequence number; readers that have not passed them meet a gap. It is
 * durable on return. PQ_BUSY, with nothing removed: one of them is held, and `force` is false. */
pq_status pq_delete(pq *queue, const uint64_t *seqs, size_t count, bool force, uint64_t *deleted,
                    pq_error *error);

/* Hears of one fault. */
typedef void pq_complaint(void *context, const char *message);

/* Checks every index against the slots, and that free and used space tile the data area.
 * PQ_DAMAGED names the first fault; the indexes have then been rebuilt. */
pq_status pq_check_indexes(pq *queue, pq_error *error);

/* Checks the indexes, and every product's checksums and digest. A damaged product is dropped, as a
 * gap. PQ_DAMAGED: there were complaints. */
pq_status pq_verify(pq *queue, pq_complaint *complain, void *context, uint64_t *checked,
                    pq_error *error);

/* Copies a queue that nobody has open into one with other limits, and renames that over it. Zero
 * limits keep their proportion. The oldest products are evicted if they do not fit, and counted in
 * *dropped; PQ_BUSY if one of those is held. */
pq_status pq_resize(const char *path, const pq_limits *limits, uint64_t *dropped, pq_error *error);

/* pq_create(), in place of whatever is at `path`. PQ_BUSY: that is a queue in use, or, without
 * `force`, one with products. What its holds kept is logged as gaps in the new one.
 * PQ_INVALID: it is an LDM's queue, which nothing forces. */
pq_status pq_replace(const char *path, const pq_limits *limits, bool force, pq_error *error);

/* Handles lock bytes of the queue file below this offset. The rest are free for other locks. */
enum { PQ_LOCKED_BYTES = 1 << 16 };
