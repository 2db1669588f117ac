/* Runs the on-file= and on-set= commands that a STORE owes: one at a time, in order, and each until
 * it exits 0. A command dies with the thread that started it, and is then still owed. */
#pragma once

#include "relay/records/owed.h"
#include "relay/worker/worker.h"

typedef struct commands commands;

commands *commands_new(const config_line *line, counter_row *row);

/* Ends a command that is running. `rows` may be NULL. */
void commands_free(commands *job, catalogue *rows);

/* Waits for no command. Returns when to call it again at the latest, by clock_steady(). */
int64_t commands_step(commands *job, catalogue *rows);

/* Readable when the running command has ended; -1 if there is none. */
int commands_fd(const commands *job);
