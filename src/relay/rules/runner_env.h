/* What rules need from the process that runs them, be it a relay's worker or a command. */
#pragma once

#include "relay/common/log.h"
#include "relay/worker/worker.h"

typedef struct rules_host {
    board_row *row;
    int signal_fd; /* readable when `check` has news */
    worker_news (*check)(void *context);
    void (*report_gap)(void *context, const pq_gap *gap);
    void *context;
    uint64_t failed_actions;
    /* Set by host_listen(). */
    bool reload;
    int64_t stop_by; /* once asked to stop: until when work in hand may go on; else 0 */
} rules_host;

#define STOP_GRACE (2 * SECOND)

static inline void host_listen(rules_host *host)
{
    worker_news news = host->check(host->context);
    host->reload |= news == WORKER_RELOAD;
    if (news == WORKER_STOP && !host->stop_by)
        host->stop_by = clock_steady() + STOP_GRACE;
}

/* Logs, shows and counts a failure. A macro, so that each kind has its own limit in the log. */
#define host_fail(host, ...)                                                                       \
    (log_warn(__VA_ARGS__), board_set_error((host)->row, __VA_ARGS__),                             \
     (void)(host)->row->failures++)

/* An action has failed for good. Its gap is empty if it was for no product, as at start-up. */
static inline void host_give_up(rules_host *host, const pq_gap *gap)
{
    host->failed_actions++;
    if (gap->count)
        host->report_gap(host->context, gap);
}

/* How an action went. */
typedef enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,  /* for good */
    OUTCOME_RETRY,   /* a command failed, and retry= applies to it */
    OUTCOME_BLOCKED, /* by a fault that can clear, such as a full disk; nothing of it is left */
    OUTCOME_STOPPED, /* the host is stopping */
} outcome;
