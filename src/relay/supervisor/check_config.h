/* What `check`, a start and a reload all ask of a configuration: its own files, and the rule
 * files, key, folders and commands that it names. */
#pragma once

#include "relay/config/config.h"

/* NULL if there were errors. */
config *check_config(const char *path, findings *found);
