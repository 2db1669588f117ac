/* The hidden folder in which one assembler keeps its runs. It is locked while it is in use, so that
 * others can remove it once it has been abandoned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The caller frees it. */
char *run_folder_path(const char *directory, const char *owner, bool transient);

/* Whether a folder of this name is one. */
bool run_folder_is_named(const char *name);

/* Returns a descriptor that has the lock, or -1. */
int run_folder_lock(const char *path);

/* Removes this user's that are not locked, and in which nothing has changed for a minute, if they
 * are transient; or else for `keep`. */
void run_folder_sweep(const char *directory, int64_t keep);
