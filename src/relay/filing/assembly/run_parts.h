/* The content of an unfinished file that is bound for a bucket: a staged upload. Only a part that
 * has come in part waits on the disk, as an *edge*, so that no hold need wait for the rest of it.
 * These stand in for the calls of run_file.h. */
#pragma once

#include "relay/filing/assembly/run_file.h"

/* Both are borrowed. `home` is where upload_sweep() looks. */
run_parts *run_parts_new(bucket *remote, const char *home);
void run_parts_free(run_parts *parts); /* accepts NULL */

/* The run's own file is open. It keeps only the running checksum. */
bool run_parts_open(run_file *file);
bool run_parts_write(run_file *file, const pq_segment *segment, const void *bytes);
bool run_parts_is_sending(const run_file *file);

/* True, too, for bytes that have been sent in a larger part, which cannot be read back. */
bool run_parts_has(run_file *file, const pq_segment *segment, const void *bytes);

/* Before and after the run's state is saved. */
bool run_parts_sync(run_file *file);
void run_parts_saved(run_file *file);

pq_status run_parts_check(run_file *file);

/* The object that has the start of a run that has been checked; or NULL. */
const char *run_parts_staged(run_file *file);

void run_parts_remove(run_file *file);
