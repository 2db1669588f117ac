/* Keeps text captured from an id from being more than text. The checks return NULL, or why the
 * action is refused. */
#pragma once

#include "relay/rules/expand.h"

/* May move *path past leading slashes that the rule did not put there. */
const char *guard_path(const words *expanded, const char **path);

const char *guard_command(const words *expanded, char *const *command, bool ldm_words);

/* The word that a shell among these words would run as its -c script; or NULL. */
const char *guard_find_script(const words *expanded, char *const *command);

bool guard_has_capture(const words *expanded, const char *word);
