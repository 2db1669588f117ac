/* Finds the files that may need sending, from events and from scans: one at the start, one after
 * events were lost or a disk was mounted, and one every so often. It waits for a directory that is
 * not there. */
#pragma once

#include "relay/watch/discover/scan.h"

typedef struct lookout {
    source *from;
    events *tree; /* NULL while the directory is missing */
    scan whole, arrivals, remote;
    struct stat top;
    int missing;     /* the errno last logged for the directory; 0 while it is there */
    bool stale;      /* the top folder is no longer the one that is watched */
    bool warned;     /* of folders that cannot be watched */
    uint64_t mounts; /* as mounts_below() last gave them */
    int64_t lost;    /* when events were first lost since the last whole scan began; else 0 */
    int64_t next_look, next_scan, next_remote_scan;
} lookout;

void lookout_init(lookout *eyes, source *from);
void lookout_clear(lookout *eyes);

/* Readable when there are events; may be -1. */
int lookout_fd(const lookout *eyes);

/* Does a little. Returns when to call it again, by clock_steady(). */
int64_t lookout_step(lookout *eyes);

/* Looks again at a file, or at all below a folder. */
void lookout_revisit(lookout *eyes, const char *path);

/* Whether from=now is still noting what is there. */
bool lookout_is_skipping(const lookout *eyes);
