/* Syncing in the background, for a caller with a poll() loop. */
#pragma once

#include "product/position.h"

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

/* Follows how far a writer's products are on disk, by a position of its choosing. Zero it. */
typedef struct pq_ticket {
    pq_position syncing, durable;
    uint64_t number; /* what pq_synced() must reach for `syncing`; 0: none is awaited */
} pq_ticket;

/* Whether `durable` has just moved. */
bool pq_ticket_redeem(const pq *queue, pq_ticket *ticket);

/* Keeps the awaited sync going; or starts one, if `latest` is not yet durable. */
pq_status pq_ticket_renew(pq *queue, pq_ticket *ticket, const pq_position *latest, pq_error *error);
