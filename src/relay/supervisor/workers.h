/* The workers that a configuration calls for: which run, which wait to start again, and which are
 * on their way out. */
#pragma once

#include "relay/config/config.h"
#include "relay/worker/counters.h"

#include <sys/types.h>

typedef struct crew crew;

pq_status crew_new(board *table, int claim, crew **made, pq_error *error);
void crew_free(crew *workers);

/* Asks workers whose line is gone or changed to stop, and the others to reload. New ones start
 * once the old have gone, since they may need the same port or cursor. `settings` is borrowed
 * until the next call; NULL stops them all. */
void crew_assign(crew *workers, const config *settings);

/* Collects the dead, starts what is due and kills what is overdue. Returns when to call it again,
 * by clock_steady(); call it on SIGCHLD too. */
int64_t crew_tend(crew *workers);

/* This process has called worker_ready(). */
void crew_note_ready(crew *workers, pid_t pid);

typedef enum crew_state {
    CREW_STARTING,
    CREW_READY,
    CREW_FAILED, /* a worker that must listen failed before it ever did */
    CREW_GONE,   /* all were stopped, and none is left */
} crew_state;

crew_state crew_state_of(const crew *workers);
