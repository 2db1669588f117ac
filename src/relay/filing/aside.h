/* Files that are kept away from their own paths, under .versions and .rejected. On failure, errno
 * is set. Paths are below the archive's directory. */
#pragma once

#include "relay/filing/group.h"
#include "relay/records/catalogue.h"

#include <sys/stat.h>

/* A name in an open folder. */
typedef struct file_at {
    int folder;
    const char *name;
} file_at;

/* False, too, if either cannot be read. If true, `kept` is on the disk. */
bool aside_same_bytes(file_at kept, file_at other);

/* Whether a file has the size and time that it was filed with. */
bool aside_is_as_filed(const struct stat *status, const catalogue_row *row);

/* Describes a file that came as no product, and borrows its path. Unread, it has no digest. */
catalogue_row aside_describe(file_at file, const char *path, const struct stat *status);
catalogue_row aside_describe_unread(const char *path, const struct stat *status);

/* .versions/PATH/TIME-HASH, where the hash tells apart both contents and their sources. */
char *aside_version_path(const char *path, const pq_info *info);

/* These give a file a second name, or a copy where it can have none, and return its path, for
 * free(). They overwrite nothing, and doing it again changes nothing. `on_behalf` lends its
 * temporary name, and its path to the first. That one is durable at once; the second, with the
 * group's names. */
char *aside_keep_version(const char *directory, file_at file, const pq_info *info,
                         const group_file *on_behalf);
char *aside_keep_as(group *files, const group_file *file, const char *path);

/* Removes a row's file unless that has changed, and the folders that it leaves empty. */
void aside_remove(const char *directory, const catalogue_row *row);
