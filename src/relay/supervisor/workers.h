/* The workers that a configuration calls for: which run, which wait to start again, and which are
 * on their way out. */
#pragma once

#include "relay/config/config.h"
#include "relay/worker/counters.h"

#include <sys/types.h>

typedef struct worker_set worker_set;

pq_status workers_new(counters *table, int claim, worker_set **made, pq_error *error);
void workers_free(worker_set *workers);

/* Asks workers whose line is gone or changed to stop, and the others to reload. New ones start
 * once the old have gone, since they may need the same port or cursor. `settings` is borrowed
 * until the next call; NULL stops them all. */
void workers_assign(worker_set *workers, const config *settings);

/* Collects the dead, starts what is due and kills what is overdue. Returns when to call it again,
 * by clock_steady(); call it on SIGCHLD too. */
int64_t workers_step(worker_set *workers);

/* This process has called worker_ready(). */
void workers_note_ready(worker_set *workers, pid_t pid);

typedef enum workers_state {
    WORKERS_STARTING,
    WORKERS_READY,
    WORKERS_FAILED, /* a worker that must listen failed before it ever did */
    WORKERS_GONE,   /* all were stopped, and none is left */
} workers_state;

workers_state workers_state_of(const worker_set *workers);
