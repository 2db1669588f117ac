#include "relay/watch/result.h"

#include "product/file_read.h"
#include "relay/common/log.h"

/* A duplicate proves nothing about this file unless the signature covers both name and content, as
 * a segment's always does. */
void result_taken(watch_tree *tree, ledger_row *row, const pq_info *sent, bool duplicate)
{
    bool stands_for_it = !duplicate || row->run.cut || tree->options->signing == PQ_SIGN_DEFAULT;
    row->since = clock_wall();
    row->state = stands_for_it ? LEDGER_QUEUED : LEDGER_DONE;
    row->time = stands_for_it ? 0 : row->since;
    ledger_row_set_hashes(row, sent);
    ledger_put(tree->records, row);
    if (stands_for_it)
        log_debug("took %s", row->path);
    else
        log_info("%s is not sent: the queue has a product with its signature", row->path);
    tree->self->row->duplicates += duplicate;
    tree->self->row->products += !duplicate;
}

pq_status result_failed(watch_tree *tree, const char *path, pq_status status, const pq_error *error)
{
    if (status != PQ_TOO_BIG && status != PQ_INVALID)
        return status;
    pending_file *file = pending_find(&tree->waiting, path);
    if (status == PQ_TOO_BIG || error->system_errno != FILE_CHANGED)
        tree_fault(tree, path, PENDING_FAULTY, error->system_errno ? error->system_errno : EFBIG,
                   error->message);
    else if (file && file->looked_at) /* else an event has chosen its line */
        pending_move(&tree->waiting, file, PENDING_SETTLING);
    return PQ_OK;
}
