/* Rules get a file that was cut whole and once, since bytes given to a decoder cannot be taken
 * back. With a cursor its segments wait in the data directory, or beside the queue if that cannot
 * be written to. Without one they wait under $TMPDIR, and end with the process. */
#pragma once

#include "relay/filing/assembly/assembler.h"
#include "relay/rules/runner.h"

assembler *spool_open(const rules_job *job, runner_env *env);

/* Takes a segment, durably. PQ_OK: *file is its whole file, mapped until spool_unmap(), with no
 * encoded description. Otherwise as assembler_take(). */
pq_status spool_take(assembler *runs, const pq_product *segment, pq_product *file, pq_error *error);
void spool_unmap(const pq_product *file);
