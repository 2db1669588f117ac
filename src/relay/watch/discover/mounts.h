/* What is mounted below a directory. inotify says nothing of a new mount. */
#pragma once

#include <stdint.h>

typedef void mount_handler(void *context, const char *path);

/* Gives each mount point's relative path to `handle`, unless that is NULL. Returns a number that
 * changes when the mounts do. */
uint64_t mounts_below(const char *directory, mount_handler *handle, void *context);
