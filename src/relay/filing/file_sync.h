/* Syncs written files in groups, in a thread, while more are being written. A few files are synced
 * one by one. For more than that their whole file system is, where syncfs() can be relied on;
 * elsewhere the writer waits while they are. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct syncer syncer;

/* A group has about `few` descriptors open. */
syncer *syncer_new(size_t few);
void syncer_free(syncer *syncing);

/* Rises whenever a group is synced. A file needs adding once for each value. Never 0. */
uint64_t syncer_group(const syncer *syncing);

/* Adds to the next group, after the change has been made. The descriptor is borrowed. */
void syncer_add(syncer *syncing, int fd, dev_t device);

/* Does nothing where syncfs() cannot be relied on. */
void syncer_add_file_system(syncer *syncing, int fd, dev_t device);

/* Fails the next group with this errno. */
void syncer_fail(syncer *syncing, int cause);

/* Whether the next group covers the whole of this device already. */
bool syncer_covers(const syncer *syncing, dev_t device);

/* The last group must have been collected. */
void syncer_start(syncer *syncing);

/* PQ_OK: the started group is on disk. PQ_AGAIN: not yet, and `wait` is false. */
pq_status syncer_collect(syncer *syncing, bool wait, pq_error *error);
