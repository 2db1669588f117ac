/* The program under one of LDM's command names: LDM's flags, log lines and exit codes. */
#pragma once

#include "cli/common/command.h"
#include "cli/ldm/log.h"
#include "product/selector.h"

#include <pqrelay/pq.h>

enum { LDM_FAILED = 1 };

typedef struct ldm_args {
    const char *flags[128]; /* by letter: its value, "" if it takes none, or NULL */
    char **operands;        /* ends with NULL */
    int count;
} ldm_args;

typedef struct ldm_command {
    const char *name;
    const char *letters; /* for getopt(), without the common -v, -x and -l */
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

/* `given`, or else `path` under $LDMHOME or the home directory. The caller frees it. */
char *ldm_path(const char *given, const char *path);

/* -q, $PQRELAY_QUEUE, the default config's queue, or LDM's default. The caller frees it. */
char *ldm_queue_path(const ldm_args *args);
bool ldm_open_queue(const ldm_args *args, pq **queue);

/* Logs the error, and returns `status`. */
int ldm_fail(const pq_error *error, int status);

/* Waits between the passes of a command that repeats. False for an interval of 0, or a stop. */
bool ldm_repeat_after(int64_t interval);
