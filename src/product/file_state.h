/* What tells one state of a file from another without reading it. Inode numbers are left out, as
 * they do not survive a remount everywhere. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct file_state {
    int64_t size, mode;
    int64_t mtime, ctime; /* in nanoseconds, wrapping */
} file_state;

static inline int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static inline file_state file_state_of(const struct stat *status)
{
    return (file_state){status->st_size, status->st_mode & 0777, nanoseconds(status->st_mtim),
                        nanoseconds(status->st_ctim)};
}

/* Equal but for ctime, which a new owner, name or link changes, and so does a rewrite whose author
 * put the mtime back. */
static inline bool file_states_alike(const file_state *a, const file_state *b)
{
    return a->size == b->size && a->mode == b->mode && a->mtime == b->mtime;
}

static inline bool file_states_equal(const file_state *a, const file_state *b)
{
    return file_states_alike(a, b) && a->ctime == b->ctime;
}

/* For how long after a change another may leave the state as it is, where a file system keeps whole
 * seconds (Lustre, old ext4) or even ones (FAT); else 0. */
static inline int64_t file_state_grain(const file_state *seen)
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
    file_state seen = file_state_of(status);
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
