/* What has been passing through the queue: totals and delays by feed, and the latest products. It
 * reads descriptions only, holds nothing, and passes over what is evicted before it looks. */
#pragma once

#include <pqrelay/pq.h>

#include <jansson.h>
#include <stdbool.h>

/* Feeds past this many are counted together as "other", which bounds the metrics' labels. */
enum { TRAFFIC_FEEDS = 64 };

typedef struct traffic traffic;

/* Counts what was inserted at or after `since`. */
traffic *traffic_new(int64_t since);

/* Call before closing the queue. */
void traffic_free(traffic *seen);

/* Reads on, for a bounded time; always from the same queue. True if there is more to read. */
bool traffic_read(traffic *seen, pq *queue);

/* Adds "feeds", "feeds_missed" and "recent_products" to a report. */
void traffic_report(const traffic *seen, json_t *report);
