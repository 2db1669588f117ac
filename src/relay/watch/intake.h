/* Puts the pending files that are due into the queue, a batch at a time: the intent is committed to
 * the ledger, then the files are read and inserted, then the result is noted. */
#pragma once

#include "relay/watch/discover/scan.h"
#include "relay/watch/large_file.h"

typedef struct intake intake;

/* Folders that have become readable are added to `folders`. */
intake *intake_new(watch_tree *tree, scan *folders);
void intake_free(intake *work);

/* The one that is going in, or NULL. */
large_file *intake_large_file(const intake *work);

/* Takes some more of that; or else one batch, from each line in turn. PQ_END: none was ready.
 * PQ_BUSY: the queue has no room; the files stay first in their line. *newest is raised to the
 * highest sequence number given. */
pq_status intake_step(intake *work, uint64_t *newest, pq_error *error);
