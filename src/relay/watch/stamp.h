/* What tells one state of a file from another without reading it. Inode numbers are left out, as
 * they do not survive a remount everywhere. */
#pragma once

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
