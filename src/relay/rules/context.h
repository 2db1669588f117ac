/* What all actions share: the data directory, open files, running commands, and the way to wait. */
#pragma once

#include "relay/filing/file_sync.h"
#include "relay/rules/actions/children.h"
#include "relay/rules/actions/framing.h"
#include "relay/rules/actions/outputs.h"
#include "relay/rules/plan.h"
#include "relay/rules/progress.h"

typedef struct stage {
    rules_host *host;
    char *directory_name;
    int directory;
    int64_t timeout, retry;
    bool ldm_words;
    bool unattended; /* a folder that may not be written to is waited for, like a full disk */
    outputs *files;
    children *family;
    syncer *syncing;
    trail steps;
    /* Called several times a second while an action waits for a command. May be NULL. */
    void (*waiting)(void *context);
    void *context;
    /* The action in hand, and what kept the last one from being done. */
    plan planned;
    record bytes;
    pq_error trouble;
} stage;

/* PQ_NOT_FOUND: the data directory cannot be entered. */
pq_status stage_open(const config_rules *settings, rules_host *host, stage **made, pq_error *error);
void stage_close(stage *scene);

/* Looks the data directory up again, which may have been mounted or made anew. */
pq_status stage_enter(stage *scene, pq_error *error);

/* Sleeps until `fd` (-1: none) has `events`, a command ends, the host has news, or `time` has
 * passed; then tends the commands and listens to the host. */
void stage_sleep(stage *scene, int fd, short events, int64_t time);

/* One step of an action's wait. False, without sleeping, once `deadline` (clock_steady) or the
 * host's grace has run out. */
bool stage_wait(stage *scene, int fd, int64_t deadline);

/* Whether a wait ended because the host is stopping. */
bool stage_must_stop(const stage *scene);

/* Writes scene->bytes, and counts in *written what went. On failure errno is set: ETIMEDOUT if a
 * wait ran out. *fd is looked at after each wait, since a command's pipe closes when it ends. */
bool stage_write(stage *scene, const int *fd, uint64_t *written);
