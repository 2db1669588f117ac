/* Options that several subcommands take. Functions that return int give EXIT_DONE, or print a
 * message and give the exit status. */
#pragma once

#include "cli/common/command.h"
#include "product/selector.h"
#include "relay/config/config.h"

#include <pqrelay/pq.h>

/* -q FILE, --config CONFIG */
extern const cli_option cli_queue_options[];

/* NULL, once its errors have been printed. */
config *cli_load_without_warnings(const char *file);

/* The caller frees *path. */
int cli_queue_path(const cli_args *args, char **path);

/* Opens it so that long waits are reported on stderr. With `no_wait`, an insert does not wait for
 * room, and a wait for the lock fails after some seconds. */
int cli_open_queue(const cli_args *args, bool no_wait, pq **queue);
pq_status cli_open_path(const char *path, bool no_wait, pq **queue, pq_error *error);

/* -f FEEDS, -p PATTERN, --since T, --until T */
extern const cli_option cli_select_options[];

typedef struct cli_selection {
    selector *selector;   /* the caller frees it */
    int64_t since, until; /* insertion times; 0 and INT64_MAX if not given */
    bool given;           /* any of the four */
} cli_selection;

int cli_parse_selection(const cli_args *args, cli_selection *selection);
