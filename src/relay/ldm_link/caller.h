/* What the workers of REQUEST and SEND lines share: a line's cursor and row, and calling its LDM
 * again after each failure. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/link_counters.h"
#include "relay/link/queue_events.h"
#include "relay/worker/worker.h"

/* The first member of a worker's state, which peer.stopped is given. It must not be moved. */
typedef struct ldm_caller {
    worker *worker;
    const config_line *line; /* as it was at the start */
    selector *selection;
    pq_cursor *cursor;
    queue_events events;
    client_target peer;
    link_dial dial;
    link_counters report;
} ldm_caller;

/* Close it whatever the result. */
pq_status ldm_caller_open(ldm_caller *self, worker *host, bool (*stopped)(void *context),
                          pq_error *error);

/* Turns the status that ended the work into the worker's. */
pq_status ldm_caller_close(ldm_caller *self, pq_status status);

/* After a connection has ended with `status`. If that is the link's failure, it is reported, and
 * PQ_OK comes when it is time to call again. Any other is returned. */
pq_status ldm_caller_ride_out(ldm_caller *self, pq_status status, pq_error *error);
