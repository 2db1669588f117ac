/* Measures the path to a relay: a trial with one stream, trials with more, and a paced one. */
#pragma once

#include "base/clock.h"
#include "relay/client/client.h"

#include <jansson.h>

#define PROBE_TIME (12 * SECOND)
#define PROBE_TIME_MIN (300 * MILLISECOND)
#define PROBE_TIME_MAX (60 * SECOND)

typedef struct probe_plan {
    client_target peer; /* its streams: the number for "many", or 0 to try 4 and 16 */
    int64_t time;       /* of all the trials together */
    void (*starting)(const client_target *trial); /* may be NULL */
} probe_plan;

/* *result is what `probe --json` prints, a new reference, whatever the outcome. */
pq_status probe_path(const probe_plan *plan, json_t **result, pq_error *error);
