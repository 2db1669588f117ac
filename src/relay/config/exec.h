/* The command of an EXEC line, and LDM's own programs there. */
#pragma once

#include "relay/config/config.h"
#include "relay/config/options.h"

/* Whether the statement's command is that program, in whatever folder. */
bool exec_runs(const statement *said, const char *program);

/* Fills line->exec. False if the line is wrong or is to be left out. */
bool exec_apply(statement *said, config_line *line);

/* Fills a RULES line from pqact's flags, through the `options` of RULES. */
void pqact_apply(statement *said, const field *options, config_line *line);

/* Splits a command into words. NULL, with the error reported, if it is wrong. */
char **command_parse(statement *said, const char *text);

/* Frees config_exec.words. Accepts NULL. */
void command_free(char **words);
