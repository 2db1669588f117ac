/* Finds the files that may need sending, from events and from scans: one at the start, one after
 * events were lost or a disk was mounted, and one every so often. It waits for a directory that is
 * not there. */
#pragma once

#include "relay/watch/discover/scan.h"

typedef struct discovery {
    watch_tree *tree;
    tree_inotify *inotify; /* NULL while the directory is missing */
    scan whole, arrivals, remote;
    struct stat top;
    int missing;     /* the errno last logged for the directory; 0 while it is there */
    bool stale;      /* the top folder is no longer the one that is watched */
    bool warned;     /* of folders that cannot be watched */
    uint64_t mounts; /* as mounts_below() last gave them */
    int64_t lost;    /* when events were first lost since the last whole scan began; else 0 */
    int64_t next_look, next_scan, next_remote_scan;
} discovery;

void discover_init(discovery *finding, watch_tree *tree);
void discover_clear(discovery *finding);

/* Readable when there are events; may be -1. */
int discover_fd(const discovery *finding);

/* Does a little. Returns when to call it again, by clock_steady(). */
int64_t discover_step(discovery *finding);

/* Looks again at a file, or at all below a folder. */
void discover_revisit(discovery *finding, const char *path);

/* Whether from=now is still noting what is there. */
bool discover_is_skipping(const discovery *finding);
