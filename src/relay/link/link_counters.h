/* Keeps a link's row of counters in step with its session, and logs its changes of state. */
#pragma once

#include "relay/worker/run_meter.h"
#include "usw/session/session.h"

typedef struct link_counters {
    counter_row *row;
    const char *prefix; /* of its log lines; borrowed */
    usw_figures told;
    uint64_t failure; /* a checksum of the last one logged */
    run_meter meter;
} link_counters;

void link_counters_start(link_counters *report, counter_row *row, const char *prefix, bool held);
void link_counters_update(link_counters *report, const usw_figures *figures);
void link_counters_down(link_counters *report);

/* Counts a failed call or session, and logs it unless the one before was the same. */
void link_counters_fail(link_counters *report, const pq_error *failure);

/* Why a session ended, as this end's operator should read it. The status is PQ_INVALID for a
 * refusal, PQ_SYSTEM for a failure at this end, and otherwise PQ_NOT_FOUND. */
pq_status link_ending_error(const usw_ending *ending, pq_error *error);
