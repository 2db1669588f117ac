/* Puts one large file into the queue, whole or in segments, a little at each turn of the watcher's
 * loop. The ledger keeps how much of a run is durable, and a restart goes on from there.
 *
 * The file stays among the pending, where events may move or drop it, and is examined again after.
 */
#pragma once

#include "relay/watch/examine.h"

typedef struct large_file large_file;

/* Its intent must have been committed. Takes over ready->fd. */
large_file *large_file_begin(watch_tree *tree, const candidate *ready);
void large_file_free(large_file *large); /* accepts NULL */

/* PQ_AGAIN: it has got on. PQ_BUSY: the queue has no room. Any other status ends it; PQ_OK even if
 * the file has changed or is faulty. *newest is raised to the highest sequence number given. */
pq_status large_file_step(large_file *large, uint64_t *newest, pq_error *error);

bool large_file_is_cut(const large_file *large); /* accepts NULL */

/* The queue has synced all up to `durable`, and is syncing all up to `syncing`. */
void large_file_note_sync(large_file *large, uint64_t durable, uint64_t syncing);
