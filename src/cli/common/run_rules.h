/* Runs filing rules in a command's own process, with no relay around them. */
#pragma once

#include "relay/rules/runner.h"

typedef struct standalone {
    rules_job job;        /* with no cursor */
    bool keep_position;   /* in a cursor named after the rule file and the selection */
    int64_t first_start;  /* the insertion time at which a new cursor starts */
    const char *greeting; /* logged once signals are heeded; or NULL */
    /* Set by the run. */
    counter_row figures;
    bool missed; /* a product left the queue before its turn */
    runner_env env;
} standalone;

/* As rules_run(). SIGHUP reloads; SIGTERM and SIGINT stop. A run that has an end fails unless it
 * got there with every product filed. */
pq_status standalone_run(standalone *self, rule_table *table, pq_error *error);
