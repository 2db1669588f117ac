/* What the marks on disk allow, and moving them on. doc/queue-format.md explains the marks. */
#pragma once

#include "pq/file/internal.h"

/* Whether the file is marked dirty, no sync has failed, and `count` more numbers may be issued. */
static inline bool sync_allows(const pq *queue, uint64_t count)
{
    return queue->marks->last_seq + count <= queue->shared->safe_ceiling &&
           !queue->marks->sync_errno;
}

/* The rest are called without the lock. */

/* Takes the lock with sync_allows() true, syncing first if need be. */
pq_status sync_lock_for(pq *queue, uint64_t count, pq_error *error);

static inline pq_status sync_lock_for_change(pq *queue, pq_error *error)
{
    return sync_lock_for(queue, 1, error);
}

/* The sync that an insert needs. For an arrival it may run in the background: then PQ_BUSY. */
pq_status sync_for_room(pq *queue, bool arrival, pq_error *error);

/* Flushes the file, with no change to any mark, unless it fails. */
pq_status sync_flush(pq *queue, pq_error *error);

/* Ends the background thread, if there is one. */
void sync_close(pq *queue);
