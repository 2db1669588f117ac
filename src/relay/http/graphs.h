/* The last hour of rates, lag and queue fill, for the page's graphs. */
#pragma once

#include "relay/status/snapshot.h"

#include <jansson.h>

#define GRAPHS_STEP (2 * SECOND)

typedef struct graphs graphs;

graphs *graphs_new(void); /* the caller frees it with free() */

/* Call every GRAPHS_STEP. */
void graphs_add(graphs *past, const snapshot *look);

/* {format, step_seconds, columns, points}: the points later than `after`, oldest first, each a row
 * of numbers in the order of `columns`. Times are in seconds since 1970. */
json_t *graphs_report(const graphs *past, double after);
