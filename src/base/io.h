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

/* fsync() for a folder. A file system that has none, such as SMB, changes names synchronously, so
 * that is no failure. */
bool sync_folder(int fd);

/* fts_read() takes a listing that fails half way, as one over NFS can, for a whole one. This sets
 * *cut to the errno with which that of the entry's folder (for FTS_DP, its own) has failed; or 0.
 */
FTSENT *fts_read_checked(FTS *tree, int *cut);

/* Makes the creation or renaming of `path` durable. */
bool sync_parent(const char *path);
