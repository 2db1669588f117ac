/* Opening a queue in steps, for upkeep that must have it to itself. */
#pragma once

#include "pq/file/internal.h"

pq_status attach_lock_await(pq *queue, pq_error *error);

/* Opens queue->path and takes its attach lock. PQ_BUSY, with `alone`: another handle has it open.
 */
pq_status attach_enter(pq *queue, bool alone, pq_error *error);

/* With the attach lock: maps the file and registers the handle. A first opener recovers it if need
 * be. */
pq_status attach_register(pq *queue, pq_error *error);

/* With the attach lock, with no other handle attached: syncs the file, and marks it clean. */
pq_status attach_seal(pq *queue, pq_error *error);
