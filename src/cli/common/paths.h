/* The files that `insert` and `send` are given. */
#pragma once

#include "base/error.h"
#include "cli/common/command.h"
#include "product/description.h"

#include <stdbool.h>
#include <sys/stat.h>

typedef struct path_visitor {
    /* A regular file, open for reading until this returns. False stops the walk. */
    bool (*file)(void *context, int fd, const struct stat *status,
                 const file_attributes *attributes, const char *path, const char *id);
    /* What cannot be taken: missing, unreadable, or no regular file. */
    void (*fault)(void *context, const char *message);
    void *context;
} path_visitor;

/* A file's id is `path`; below a folder, it is the path within it. A folder's own files come
 * oldest first, after all that are below it. A link is followed only if it is `path` itself. False
 * if the visitor stopped the walk. */
bool paths_walk(const char *path, const path_visitor *visitor);

static inline int64_t paths_version(const file_attributes *attributes)
{
    return attributes->mtime ? attributes->mtime : 1; /* 0 would mean now */
}

#define PATHS_SPLIT_OPTION                                                                         \
    {                                                                                              \
        "split", 0, "SIZE", "cut larger files into segments (default: what cannot fit)"            \
    }

/* *split is 0 if it was not given. */
pq_status paths_parse_split(const cli_args *args, uint64_t *split, pq_error *error);

/* The bytes in all that paths_walk() would visit, for a progress bar. */
uint64_t paths_total(const char *path);
