/* Keeps a link's row on the board in step with its session, and logs its changes of state. */
#pragma once

#include "relay/worker/counters.h"
#include "usw/session/session.h"

typedef struct link_report {
    board_row *row;
    const char *prefix; /* of its log lines; borrowed */
    usw_figures told;
} link_report;

void report_start(link_report *report, board_row *row, const char *prefix, bool held);
void report_update(link_report *report, const usw_figures *figures);
void report_down(link_report *report);

/* Why a session ended, as this end's operator should read it. The status is PQ_INVALID for a
 * refusal, PQ_SYSTEM for a failure at this end, and otherwise PQ_NOT_FOUND. */
pq_status report_ending(const usw_ending *ending, pq_error *error);
