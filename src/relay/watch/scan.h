/* Reads folders a little at a time, in name order, watching each before it lists it. Files that
 * the ledger does not cover join a line of the pending. */
#pragma once

#include "relay/watch/events.h"
#include "relay/watch/source.h"

#include <dirent.h>

typedef struct scan_names {
    char **names;
    size_t count, capacity;
} scan_names;

typedef struct scan {
    source *from;
    pending_line line;
    int64_t skip_until; /* files last changed by this time are noted as done, and not sent */
    int unwatched;      /* the errno with which a folder could not be watched; 0 if all were */
    /* The rest is its own. */
    scan_names folders;        /* yet to be read; the last is next */
    char *folder;              /* being read */
    DIR *listing;              /* NULL once `entries` is complete and sorted */
    scan_names entries, below; /* its names; and the paths of those that are folders */
    size_t next;
} scan;

/* Adds a folder ("": the top), with all below it. */
void scan_add(scan *walk, const char *folder);

bool scan_is_busy(const scan *walk);

/* Does a millisecond or two of the work. */
void scan_step(scan *walk, events *tree);

/* Forgets what is left to do. */
void scan_clear(scan *walk);
