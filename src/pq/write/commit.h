/* Turning a filled reservation into an entry. */
#pragma once

#include "pq/file/slot.h"

/* Whether a signature is known: in the queue, or, for an arrival, in the history. *seq is that of
 * the original, or 0 if it has left. */
bool commit_knows(pq *queue, const uint8_t *signature, bool arrival, uint64_t *seq);

/* `draft` is the writer's copy of the reservation in slot `number`, with the final signature. The
 * caller has checked sync_allows(). PQ_DUPLICATE: the room has been freed. PQ_AGAIN: the indexes
 * are broken; lock again and retry. PQ_DAMAGED: the reservation is gone. */
pq_status commit_draft(pq *queue, uint32_t number, const slot *draft, slot_state state,
                       bool arrival, uint64_t *seq, pq_error *error);

/* Frees the reservation, if it is still there. */
void commit_abandon(pq *queue, uint32_t number, const slot *draft);

/* Ends a turn of commits: lets go of the lock, and wakes the readers. */
void commit_unlock(pq *queue);
