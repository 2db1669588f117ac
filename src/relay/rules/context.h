/* What all actions share: the data directory, open files, running commands, and the way to wait. */
#pragma once

#include "relay/filing/file_sync.h"
#include "relay/rules/actions/children.h"
#include "relay/rules/actions/framing.h"
#include "relay/rules/actions/outputs.h"
#include "relay/rules/plan.h"
#include "relay/rules/progress.h"

typedef struct action_context {
    runner_env *env;
    char *directory_name;
    int directory;
    int64_t timeout, retry;
    bool ldm_words;
    bool unattended; /* a folder that may not be written to is waited for, like a full disk */
    outputs *files;
    children *running;
    file_sync *syncing;
    rule_progress steps;
    /* Called several times a second while an action waits for a command. May be NULL. */
    void (*waiting)(void *context);
    void *context;
    /* The action in hand, and what kept the last one from being done. */
    plan planned;
    framing bytes;
    pq_error trouble;
} action_context;

/* PQ_NOT_FOUND: the data directory cannot be entered. */
pq_status context_open(const config_rules *settings, runner_env *env, action_context **made,
                       pq_error *error);
void context_close(action_context *shared);

/* Looks the data directory up again, which may have been mounted or made anew. */
pq_status context_enter(action_context *shared, pq_error *error);

/* Sleeps until `fd` (-1: none) has `events`, a command ends, the process has news, or `time` has
 * passed; then tends the commands and listens to the process. */
void context_sleep(action_context *shared, int fd, short events, int64_t time);

/* One step of an action's wait. False, without sleeping, once `deadline` (clock_steady) or the
 * host's grace has run out. */
bool context_wait(action_context *shared, int fd, int64_t deadline);

/* Whether a wait ended because the process is stopping. */
bool context_must_stop(const action_context *shared);

/* Writes shared->bytes, and counts in *written what went. On failure errno is set: ETIMEDOUT if a
 * wait ran out. *fd is looked at after each wait, since a command's pipe closes when it ends. */
bool context_write(action_context *shared, const int *fd, uint64_t *written);
