/* The kinds of worker, and the directive that each stands for. */
#pragma once

#include "relay/worker/worker.h"

/* What the start of a relay has to do with a worker's call of worker_ready(). */
typedef enum worker_start {
    START_ANY_TIME,
    START_AWAITED,  /* "ready" waits until it has called, or died */
    START_REQUIRED, /* the same, and its failure ends the relay */
} worker_start;

typedef struct worker_kind {
    config_kind directive; /* CONFIG_LISTEN: one worker, with no line, serves them all */
    const char *name;      /* the process is called pqrelay-NAME */
    worker_main *run;
    worker_start start;
    bool no_queue; /* self->queue is NULL */
    bool no_wait;  /* as in pq_options */
} worker_kind;

/* NULL for a directive that has no worker of its own. */
const worker_kind *worker_kind_of(config_kind directive);
