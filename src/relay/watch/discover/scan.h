/* Reads folders a little at a time, watching each before it lists it. Files that the ledger does
 * not cover join a line of the pending: a folder's own, oldest first, after all that are below it.
 */
#pragma once

#include "relay/watch/discover/inotify.h"
#include "relay/watch/tree.h"

#include <dirent.h>

typedef struct scan_folder scan_folder;

typedef struct scan {
    watch_tree *tree;
    pending_line line;
    bool routine;       /* it is not expected to find old files, so new ones do not wait for it */
    int64_t skip_until; /* files last changed by this time are noted as done, and not sent */
    int64_t not_before; /* what it finds is no older than this: it came after the events read */
    int unwatched;      /* the errno with which a folder could not be watched; 0 if all were */
    /* The rest is its own. */
    scan_folder *stack;
    scan_folder *listed; /* the folder that `listing` reads */
    DIR *listing;
} scan;

/* Adds a folder ("": the top), with all below it. */
void scan_add(scan *walk, const char *folder);

bool scan_is_busy(const scan *walk);

/* Does a millisecond or two of the work. */
void scan_step(scan *walk, tree_inotify *inotify);

/* Forgets what is left to do. */
void scan_clear(scan *walk);
