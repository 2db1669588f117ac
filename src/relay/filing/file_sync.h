/* Syncs written files in groups, in a thread, while more are being written. A few files are synced
 * one by one. For more than that their whole file system is, where syncfs() can be relied on;
 * elsewhere the writer waits while they are. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct file_sync file_sync;

/* A group has about `few` descriptors open. */
file_sync *file_sync_new(size_t few);
void file_sync_free(file_sync *syncing);

/* Rises whenever a group is synced. A file needs adding once for each value. Never 0. */
uint64_t file_sync_group(const file_sync *syncing);

/* Adds to the next group, after the change has been made. The descriptor is borrowed. */
void file_sync_add(file_sync *syncing, int fd, dev_t device);

/* Does nothing where syncfs() cannot be relied on. */
void file_sync_add_file_system(file_sync *syncing, int fd, dev_t device);

/* Fails the next group with this errno. */
void file_sync_fail(file_sync *syncing, int cause);

/* Whether the next group covers the whole of this device already. */
bool file_sync_covers(const file_sync *syncing, dev_t device);

/* The last group must have been collected. */
void file_sync_start(file_sync *syncing);

/* PQ_OK: the started group is on disk. PQ_AGAIN: not yet, and `wait` is false. */
pq_status file_sync_collect(file_sync *syncing, bool wait, pq_error *error);
