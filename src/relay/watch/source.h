/* The watched directory, with what all of the watcher's parts share. Paths are relative to it. */
#pragma once

#include "base/privacy.h"
#include "relay/daemon/worker.h"
#include "relay/watch/filter.h"
#include "relay/watch/ledger.h"
#include "relay/watch/pending.h"

typedef struct source {
    worker *self;
    const config_watch *options;
    feed_name feed;
    filter paths;
    ledger *book;
    pending waiting;
    bool remote;  /* other hosts may write it: no events, no leases, and another clock */
    char *folder; /* the one that is open; NULL if none is */
    int folder_fd;
    privacy folder_privacy;
} source;

/* A descriptor for the folder of `path`, which lasts until the next call. -1, with errno set. */
int source_folder(source *from, const char *path);

/* Closes it, so that the next call sees what is there then, and the disk can be unmounted. */
void source_rest(source *from);

/* lstat(). On failure, errno is set. */
bool source_stat(source *from, const char *path, struct stat *status);

/* Opens a file for reading. -1, with errno set. */
int source_open(source *from, const char *path);

/* Whether this errno means that there is nothing at a path. */
bool source_is_missing(int cause);

typedef enum source_writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN } source_writers;

/* Whether any process has this file open for writing. The kernel tells only its owner. */
source_writers source_writers_of(const source *from, int fd);

/* Puts a file in PENDING_FAULTY or PENDING_UNFIT, and shows the fault in status. It is logged
 * unless `cause`, an errno, is the one last logged for this file. */
void source_fault(source *from, const char *path, pending_line line, int cause, const char *reason);
