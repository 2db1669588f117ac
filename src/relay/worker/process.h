/* A worker's process, as the supervisor sees it. This also implements worker.h. */
#pragma once

#include "relay/worker/worker.h"

#include <signal.h>

/* What worker_ready() sends. Real-time signals do not merge. */
#define PROCESS_READY_SIGNAL SIGRTMIN

/* What the start of a relay has to do with a worker's call of worker_ready(). */
typedef enum worker_start {
    START_ANY_TIME,
    START_AWAITED,  /* "ready" waits until it has called, or died */
    START_REQUIRED, /* the same, and its failure ends the relay */
} worker_start;

typedef struct worker_kind {
    const char *name;      /* the process is called pqrelay-NAME */
    config_kind directive; /* CONFIG_LISTEN: one worker, with no line, for each protocol */
    worker_start start;
    worker_main *run;
    link_protocol protocol; /* as in its lines */
    bool no_queue;          /* self->queue is NULL */
    bool no_wait;           /* as in pq_options */
} worker_kind;

typedef struct process_plan {
    const worker_kind *kind;
    const config *config;
    const config_line *line;
    const char *label;
    counters *counters;
    counter_row *row;
    /* In shared memory: the fingerprint of the configuration that the supervisor has accepted. On
     * SIGHUP a worker reads the files again, and stops if they no longer say that. */
    const _Atomic uint64_t *accepted;
    int claim; /* the supervisor's, on the queue; a worker closes it */
} process_plan;

/* Call it with SIGTERM, SIGINT and SIGHUP blocked. The worker dies when the caller does. It exits
 * with 0 if it was asked to stop; with 1 once it has told the log and the counters why it failed.
 * -1, with errno set, if there is no process. */
pid_t process_start(const process_plan *plan);

typedef struct outcome_text {
    char text[96];
} outcome_text;

/* A wait status in words: "exited with status 3". */
outcome_text process_outcome(int status);
