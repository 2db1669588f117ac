/* Runs filing rules in a command's own process, with no relay around them. */
#pragma once

#include "relay/rules/runner.h"

/* Declares the cursor that this rule file and selection have in job->queue, and returns its name,
 * which the caller frees; NULL on failure. A new one starts at `since`. */
char *standalone_cursor(const rules_job *job, int64_t since, pq_error *error);

/* As rules_run(). SIGHUP reloads; SIGTERM and SIGINT stop. *figures gets the counts. */
pq_status standalone_run(const rules_job *job, rule_table *table, board_row *figures,
                         pq_error *error);
