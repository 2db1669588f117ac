/* A subcommand: its options are declared once, for the parser and for --help. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef struct cli_option {
    const char *name;  /* without the dashes; NULL ends a list */
    char letter;       /* or 0 */
    const char *value; /* its name in --help, or NULL for a flag */
    const char *help;
} cli_option;

typedef struct cli_args cli_args;

enum { CLI_OPTION_LISTS = 5, CLI_MANY = 1 << 30 };

typedef struct cli_command {
    const char *name;
    const char *operands; /* for --help. With CONFIG, which comes first, it takes --config too */
    const char *summary;  /* one line */
    const char *details;  /* may be NULL */
    const char *example;
    const cli_option *options[CLI_OPTION_LISTS]; /* its own list, and shared ones */
    int least, most;                             /* operands */
    int (*run)(const cli_args *args);            /* returns the exit status */
} cli_command;

#define COMMAND(name) extern const cli_command name##_command;
#include "cli/commands/commands.def"
#undef COMMAND

/* Parses argv (argv[0] is the subcommand's name), and runs it or prints its help. */
int cli_run(const cli_command *command, int argc, char **argv);

const char *cli_value(const cli_args *args, const char *name); /* NULL if not given */
bool cli_flag(const cli_args *args, const char *name);
bool cli_declares(const cli_args *args, const char *name);
int cli_operand_count(const cli_args *args);
const char *cli_operand(const cli_args *args, int index); /* NULL past the last */

/* These print a message, and return EXIT_USAGE or EXIT_FAILED. */
int cli_misuse(const cli_args *args, const char *format, ...) PRINTF_LIKE(2, 3);
int cli_fail(const pq_error *error);

/* From here on, SIGINT and SIGTERM only interrupt waits and make cli_stopped() true. With `once`,
 * a second one ends the process. cli_stopped() ignores its argument, to suit a client_target. */
void cli_catch_stops(bool once);
bool cli_stopped(void *unused);
