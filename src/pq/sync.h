/* Syncing in the background, for a caller with a poll() loop. */
#pragma once

#include <pqrelay/pq.h>

#include <stdbool.h>

/* Gives a descriptor that is readable when a background sync has ended. From then on, arrivals do
 * not wait for the disk either: they start a background sync and return PQ_BUSY. */
pq_status pq_sync_fd(pq *queue, int *fd, pq_error *error);

/* Starts a sync, unless one is running. *ticket (may be NULL) is what pq_synced() must reach for
 * all that is committed now to be on disk; if a sync was running, that takes another start. */
pq_status pq_sync_start(pq *queue, uint64_t *ticket, pq_error *error);

/* Call when the descriptor is readable. PQ_OK: pq_synced() has moved.
 * PQ_AGAIN: none has ended. After any other result, nothing more may be acknowledged. */
pq_status pq_sync_finish(pq *queue, pq_error *error);

uint64_t pq_synced(const pq *queue);
