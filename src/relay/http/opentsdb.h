/* Pushes "put" lines to a collector, from a thread, so that a collector which is slow, absent or
 * unknown to DNS delays nothing. What cannot be sent is dropped. */
#pragma once

#include "relay/config/config.h"
#include "relay/worker/counters.h"

typedef struct opentsdb opentsdb;

/* Faults are logged once each, and shown in `row`. */
pq_status opentsdb_start(const endpoint *collector, counter_row *row, opentsdb **started,
                         pq_error *error);

/* Takes `lines`, in place of any that have not gone yet. */
void opentsdb_push(opentsdb *pusher, char *lines);

void opentsdb_stop(opentsdb *pusher); /* accepts NULL */
