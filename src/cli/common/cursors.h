/* Finding a relay's cursors by the name that an operator gives. */
#pragma once

#include "cli/common/command.h"
#include "relay/config/config.h"

typedef struct cli_cursors {
    config *settings;
    pq *queue;
    pq_cursor_state *found;
    size_t count;
} cli_cursors;

/* Takes the operands CONFIG NAME, or just NAME, and finds each cursor of that name, or whose line
 * has it, that is `fit`; `what` says in a message which are. Returns the exit status. Close it
 * whatever that is. */
int cli_find_cursors(const cli_args *args, bool (*fit)(const config *, const pq_cursor_state *),
                     const char *what, cli_cursors *cursors);
void cli_close_cursors(cli_cursors *cursors);
