/* A list of filed products that `sha256sum -c` reads, from inside the STORE's directory. It has
 * one line for each path: filing a path again replaces its line. The file may be moved away at any
 * time, and a new one is then begun. Once it lists a file that others may not read, they may not
 * read it either. Relays that share it take turns. */
#pragma once

#include "relay/filing/group.h"

typedef struct manifest manifest;

/* `path` is borrowed. */
manifest *manifest_new(const char *path);
void manifest_free(manifest *list);

/* Adds a group's files, durably, to the manifest that is the context. */
group_recorder manifest_add;
