/* What a worker process is given. The supervisor forks one for each line that needs it, and one
 * for serving; on a reload it replaces those whose line changed, and sends the rest SIGHUP. */
#pragma once

#include "relay/config/config.h"
#include "relay/worker/counters.h"

typedef struct worker {
    const config *config;
    const config_line *line; /* NULL for the serving worker */
    pq *queue;               /* its own handle, which logs long waits and ends them on a stop */
    counters *counters;
    counter_row *row;
    int signal_fd; /* readable when worker_check() has news */
} worker;

/* Runs until asked to stop (PQ_OK), or until it cannot go on: the error is then logged and shown
 * in status, and the worker is started again, with back-off. */
typedef pq_status worker_main(worker *self, pq_error *error);

typedef enum worker_request {
    WORKER_GO_ON,
    WORKER_STOP, /* returned from then on */
    /* self->config and self->line are new. The old ones last until the next reload, and the
     * first ones for ever. */
    WORKER_RELOAD,
} worker_request;

/* Costs no system call when there is no news. */
worker_request worker_check(worker *self);

/* Tells the supervisor that this worker has started: it has bound its ports, or set its watches.
 * It logs "ready" once all have that kinds.c marks. */
void worker_ready(worker *self);

/* Logs a gap that this worker's own reader met, and notes it in the gap log and in the counters. */
void worker_report_gap(worker *self, const pq_gap *gap);
