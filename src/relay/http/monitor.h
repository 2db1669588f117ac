/* What the HTTP worker knows of its relay, and keeps up to date between requests: the history, the
 * traffic by feed, and the push to OpenTSDB. */
#pragma once

#include "relay/worker/worker.h"

#include <jansson.h>

typedef struct monitor monitor;

pq_status monitor_open(worker *self, monitor **opened, pq_error *error);
void monitor_close(monitor *watching);

/* Does what is due. Returns the time until more is, unless *fd (-1: none) is readable first. */
int64_t monitor_work(monitor *watching, int *fd);

/* New references: /status.json, /history.json and /find.json. */
json_t *monitor_report(monitor *watching);
json_t *monitor_history(const monitor *watching, double after);
json_t *monitor_search(monitor *watching, const char *text);
