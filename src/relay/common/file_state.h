/* What tells one state of a file from another without reading it. Inode numbers are left out, as
 * they do not survive a remount everywhere. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct stamp {
    int64_t size, mode;
    int64_t mtime, ctime; /* in nanoseconds, wrapping */
} stamp;

static inline int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static inline stamp stamp_of(const struct stat *status)
{
    return (stamp){status->st_size, status->st_mode & 0777, nanoseconds(status->st_mtim),
                   nanoseconds(status->st_ctim)};
}

/* Equal but for ctime, which a new owner, name or link changes, and so does a rewrite whose author
 * put the mtime back. */
static inline bool stamps_alike(const stamp *a, const stamp *b)
{
    return a->size == b->size && a->mode == b->mode && a->mtime == b->mtime;
}

static inline bool stamps_equal(const stamp *a, const stamp *b)
{
    return stamps_alike(a, b) && a->ctime == b->ctime;
}

/* For how long after a change another may leave the stamp as it is, where a file system keeps whole
 * seconds (Lustre, old ext4) or even ones (FAT); else 0. */
static inline int64_t stamp_grain(const stamp *seen)
{
    int64_t second = 1000 * SECOND, tick = 20 * MILLISECOND;
    return seen->ctime % second ? 0 : (seen->ctime % (2 * second) ? SECOND : 2 * SECOND) + tick;
}

/* What puts files in the order of their writing. Many can share a tick of the clock, and then most
 * file systems have given out rising inode numbers. */
typedef struct file_age {
    int64_t written, changed; /* in nanoseconds */
    ino_t inode;
} file_age;

static inline file_age age_of(const struct stat *status)
{
    stamp seen = stamp_of(status);
    return (file_age){seen.mtime < seen.ctime ? seen.mtime : seen.ctime, seen.ctime,
                      status->st_ino};
}

static inline int ages_compare(file_age a, file_age b)
{
    if (a.written != b.written)
        return a.written < b.written ? -1 : 1;
    if (a.changed != b.changed)
        return a.changed < b.changed ? -1 : 1;
    return (a.inode > b.inode) - (a.inode < b.inode);
}
