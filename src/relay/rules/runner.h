/* Runs a rule file over a queue. The cursor moves once what the rules wrote is on disk; between
 * moves, the progress says how far they have come. */
#pragma once

#include "relay/rules/match/table.h"
#include "relay/rules/runner_env.h"

enum { RULES_CHILDREN = 32 };

#define RULES_TIMEOUT (60 * SECOND)
#define FROM_CURSOR (-1)

typedef struct rules_job {
    config_rules settings;
    pq *queue;
    const selector *selection; /* NULL: all */
    const char *cursor;        /* a declared PQ_CURSOR_FILING cursor; or NULL */
    int64_t since;             /* an insertion time to start at, or FROM_CURSOR */
    int64_t until;             /* a later insertion ends the run; 0: none does */
    int64_t created_since;     /* products created before this are passed over; 0: none are */
    bool once;                 /* the end of the queue ends the run */
} rules_job;

/* Runs until the job ends or the process stops it. It takes over `table`, which was read from the
 * job's file. PQ_NOT_FOUND: the data directory cannot be entered. */
pq_status rules_run(const rules_job *job, rule_table *table, runner_env *env, pq_error *error);
