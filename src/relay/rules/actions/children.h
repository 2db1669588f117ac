/* The commands that rules have started: never more than a cap, each reaped as it ends, and each
 * failure reported with its rule and as a gap. It takes over SIGCHLD, and ignores SIGPIPE. */
#pragma once

#include "relay/rules/match/rule.h"
#include "relay/rules/runner_env.h"

typedef struct child {
    pid_t pid;    /* 0: the place is free */
    int input;    /* the pipe to it, which does not block; -1 if it is closed or there is none */
    int leftover; /* once that is closed with bytes in it, its reading end; else -1 */
    mode_t umask;
    uint64_t key;        /* of its command line, while it takes more products */
    int64_t used;        /* when it was started or last written to */
    int64_t kill_at;     /* once it has been told to end; else 0 */
    char *name;          /* "FILE:LINE: COMMAND (pid N)"; it lasts until the place is taken again */
    bool awaited;        /* its action waits for it, and answers for its failure */
    int status;          /* from waitpid(), once it has ended */
    uint64_t unfinished; /* bytes written of a product that it has not had whole */
    bool left_input;     /* it has ended, and left more than those unread */
    bool answerable;     /* it has been handed something, so its failure is an action's */
    pq_gap handed;       /* what that failure would lose */
} child;

typedef struct children children;

children *children_new(unsigned most, runner_env *env);

/* Closes the pipes, and leaves running what still runs. */
void children_free(children *running);

/* Readable when children_tend() has one to reap. */
int children_fd(const children *running);

/* Reaps, kills what would not end, and closes long idle pipes. True if it is waiting to kill. */
bool children_tend(children *running);

/* The one whose open pipe has this key; or NULL. */
child *children_find(children *running, uint64_t key);

/* A place for child_start(); NULL at the cap. */
child *children_vacancy(children *running);

/* Of those not told to end, the longest unused with (or without) an open pipe; or NULL. */
child *children_oldest(children *running, bool piped);

unsigned children_count(const children *running);
void children_close_inputs(children *running);

/* Counts what the living ones were handed as failed, since nobody will see them succeed. */
void children_abandon(children *running);

typedef struct launch {
    const rule *entry;
    char *const *command;
    const pq_info *info; /* goes into the environment */
    int directory;
    bool piped, awaited;
    mode_t denied; /* added to the umask */
} launch;

/* Starts it in a process group of its own. False, with errno set, if it could not be run. */
bool child_start(child *place, const launch *what);

/* Notes that it has had the whole of this product. */
void child_hand(child *one, const pq_product *product);

/* For one that has ended. False, with the cause in *error, unless it exited with status 0. */
bool child_succeeded(const child *one, pq_error *error);

void child_close_input(child *one);

/* Ends its process group: SIGTERM now, and SIGKILL if that is not enough. What it was handed is
 * reported as a gap. */
void child_end(children *running, child *one);
