/* The program under one of LDM's command names: LDM's flags, log lines and exit codes. */
#pragma once

#include "cli/common/command.h"
#include "cli/ldm/log.h"
#include "product/selector.h"

#include <pqrelay/pq.h>

#include <stdio.h>

enum { LDM_FAILED = 1 };

typedef struct ldm_args {
    const char *flags[128]; /* by letter: its value, "" if it takes none, or NULL */
    char **operands;        /* ends with NULL */
    int count;
} ldm_args;

typedef struct ldm_command {
    const char *name;
    const char *letters; /* for getopt(), without -v, -x and -l; NULL: every word is an operand */
    const char *usage;
    int most;                         /* operands; -1: any number */
    int (*run)(const ldm_args *args); /* returns the exit status */
} ldm_command;

#define LDM_NAME(name) extern const ldm_command name##_ldm;
#include "cli/ldm/names.def"
#undef LDM_NAME

/* The command that a program's path stands for; or NULL. */
const ldm_command *ldm_find(const char *program);
int ldm_run(const ldm_command *command, int argc, char **argv);

/* The functions that return bool log the cause of a failure. */

/* Leaves *value as it is if the flag was not given. */
bool ldm_number(const ldm_args *args, char letter, uint64_t *value);
bool ldm_seconds(const ldm_args *args, char letter, int64_t *duration);

/* -o: the time that many seconds ago. */
bool ldm_offset(const ldm_args *args, int64_t *since);

/* -f and -p. */
bool ldm_selection(const ldm_args *args, selector **selection);

/* -f, for products that are being made; EXP by default. *info borrows from *feed. */
struct feed_name;
bool ldm_feed(const ldm_args *args, struct feed_name *feed, pq_info *info);

/* NULL if its registry is wrong. */
struct ldm_home *ldm_open_home(void);

/* -q, $PQRELAY_QUEUE, or the site's queue; for a path of LDM's, ours beside it. The caller frees
 * it. NULL on failure. */
char *ldm_queue_path(const ldm_args *args);
bool ldm_open_queue(const ldm_args *args, pq **queue);

/* The site's name, as an origin: the registry's, or else this host's. */
typedef struct ldm_name {
    char text[PQ_ORIGIN_MAX + 1];
} ldm_name;

ldm_name ldm_host_name(void);

/* Just after where LDM's own pqact stopped with these rules, by the file that it left: an insertion
 * time in its queue. INT64_MAX if it left none. */
int64_t ldm_pqact_stop(const char *rules);

/* Logs the error, and returns `status`. */
int ldm_fail(const pq_error *error, int status);

/* Waits between the passes of a command that repeats. False for an interval of 0, or a stop. */
bool ldm_repeat_after(int64_t interval);
