/* What rtstats counts: products and their latency, by hour of creation, feed and origin. */
#pragma once

#include "ldm/xdr.h"

#include <pqrelay/pq.h>

typedef struct hourly_bin {
    int64_t hour;
    uint32_t feed;
    char origin[LDM_ORIGIN_MAX + 1];
    uint64_t products, bytes;
    int64_t created, inserted; /* of the latest */
    int64_t slowest, slowest_created;
    double latency_sum; /* seconds */
    bool changed;
} hourly_bin;

/* Zero it to start, and free `bins` at the end. */
typedef struct hourly {
    hourly_bin *bins; /* the oldest hour first */
    size_t count;
} hourly;

/* Once there are 4,000 bins, a new one takes the place of the oldest. */
void hourly_add(hourly *counts, const pq_info *info, int64_t inserted);

typedef struct hourly_report {
    char id[LDM_ID_MAX + 1], text[512];
} hourly_report;

/* As LDM's rtstats words it. */
hourly_report hourly_report_of(const hourly_bin *bin, const char *host);
