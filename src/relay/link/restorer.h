/* For a `send` to a relay with archives: a duplicate whose file is missing from an archive that
 * selects it enters the queue again, under a new signature, and so is filed again. */
#pragma once

#include "relay/config/config.h"
#include "usw/session/source_sink.h"

typedef struct restorer restorer;

restorer *restorer_new(pq *queue, const config *settings);
void restorer_free(restorer *self); /* accepts NULL */

/* Finds which of these, USW_BATCH at most, are such duplicates. PQ_BUSY: a thread is looking for
 * their files; call again after PQ_EVENT_ROOM. */
pq_status restorer_check(restorer *self, const usw_product *products, size_t count,
                         pq_error *error);

/* For one that has just been checked: a new description of the same size, which the caller frees;
 * or NULL if it needs none. */
void *restorer_renew(restorer *self, const usw_product *product);

/* For what any link brings: a file that came in segments can then be restored by sending it whole.
 */
void restorer_note_runs(pq *queue, const usw_product *products, size_t count);
