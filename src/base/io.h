/* File operations that carry on after short counts and signals. On failure, errno is set. */
#pragma once

#include <fts.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

bool write_all(int fd, const void *bytes, size_t size);
bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset);

/* Less than `size` only at the end of the file; -1 on failure. */
ssize_t read_full(int fd, void *bytes, size_t size);

/* For a descriptor whose closing can tell nothing. It accepts -1, and keeps errno. */
void close_quietly(int fd);

/* fsync() for a folder. A file system that has none, such as SMB, changes names synchronously, so
 * that is no failure. */
bool sync_folder(int fd);

/* fts_read() takes a listing that fails half way, as one over NFS can, for a whole one. This sets
 * *cut to the errno with which that of the entry's folder (for FTS_DP, its own) has failed; or 0.
 */
FTSENT *fts_read_checked(FTS *tree, int *cut);

/* Makes the creation or renaming of `path` durable. */
bool sync_parent(const char *path);

/* A new file in `folder`, to read and write, which goes when it is closed or its process dies; or
 * -1. Where there is no O_TMPFILE it has, for a moment, a name that starts with ".pqrelay-". */
int io_nameless_file(const char *folder);

/* The start of a file such as /proc/PID/stat, whose path is given as to printf(). It ends with a
 * NUL, and is empty if the file cannot be read. Returns `text`. */
char *read_short_file(char *text, size_t capacity, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* $TMPDIR, or else /var/tmp: /tmp is often memory. */
const char *temporary_folder(void);

/* Makes the folders that lead to `path`, which may be relative to the open `directory`. */
bool make_folders(int directory, const char *path);
