/* Cutting a file that this queue may have cut before. A run's first segments are on their way
 * before its end is known, so their signatures cannot tell what a whole file's would:
 *
 * - Changed content under the same version needs a run of its own, or its unchanged head would be
 *   dropped as a duplicate.
 * - Under a signature by content or id, a duplicate must be known before it begins.
 *
 * The history has what is needed to tell both. Call without the lock. */
#pragma once

#include "pq/from_file.h"

/* For pq_file_step(), before the first segment. Where it must, it hashes the file, a slice a call.
 * PQ_AGAIN: call again. PQ_OK: the cutter has its salt. PQ_DUPLICATE: file->info is complete. */
pq_status repeats_compare(pq_file *file, pq_error *error);

/* Once a cutter's final segment has been committed. */
void repeats_note_run(pq *queue, const cutter *cutting);
