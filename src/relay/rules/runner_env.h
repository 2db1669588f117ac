/* What rules need from the process that runs them, be it a relay's worker or a command. */
#pragma once

#include "relay/common/log.h"
#include "relay/worker/worker.h"

typedef struct runner_env {
    counter_row *row;
    int signal_fd; /* readable when `check` has news */
    worker_request (*check)(void *context);
    void (*report_gap)(void *context, const pq_gap *gap);
    void *context;
    uint64_t failed_actions;
    /* Set by runner_listen(). */
    bool reload;
    int64_t stop_by; /* once asked to stop: until when work in hand may go on; else 0 */
} runner_env;

#define STOP_GRACE (2 * SECOND)

static inline void runner_listen(runner_env *env)
{
    worker_request news = env->check(env->context);
    env->reload |= news == WORKER_RELOAD;
    if (news == WORKER_STOP && !env->stop_by)
        env->stop_by = clock_steady() + STOP_GRACE;
}

/* Logs, shows and counts a failure. A macro, so that each kind has its own limit in the log. */
#define runner_fail(env, ...)                                                                      \
    (log_warn(__VA_ARGS__), row_set_error((env)->row, __VA_ARGS__), (void)(env)->row->failures++)

/* An action has failed for good. Its gap is empty if it was for no product, as at start-up. */
static inline void host_give_up(runner_env *env, const pq_gap *gap)
{
    env->failed_actions++;
    if (gap->count)
        env->report_gap(env->context, gap);
}

/* How an action went. */
typedef enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,  /* for good */
    OUTCOME_RETRY,   /* a command failed, and retry= applies to it */
    OUTCOME_BLOCKED, /* by a fault that can clear, such as a full disk; nothing of it is left */
    OUTCOME_STOPPED, /* the process is stopping */
} outcome;
