/* Notes what became of a file that was offered to the queue. */
#pragma once

#include "relay/watch/tree.h"

/* It is in the queue as row->seq, or is a duplicate. Completes the row, puts it, and counts the
 * file, though not its bytes. */
void result_taken(watch_tree *tree, ledger_row *row, const pq_info *sent, bool duplicate);

/* Returns what stops the intake, or PQ_OK if the failure was this file's alone. */
pq_status result_failed(watch_tree *tree, const char *path, pq_status status,
                        const pq_error *error);
