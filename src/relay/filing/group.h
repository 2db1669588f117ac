/* Files that are written under temporary names, and become durable under their final ones
 * together. One thread at a time changes a group; any may ask what it holds. */
#pragma once

#include "relay/common/safe_path.h"
#include "relay/filing/filer.h"

#include <sys/types.h>

enum {
    GROUP_FILES = 2048,
    GROUP_FOLDERS = 128,
    /* Up to this many files are synced one by one; more, with their whole file system, if it can
     * be. Where it cannot, each stays open until it is synced, up to GROUP_OPEN of them. */
    GROUP_FEW = 8,
    GROUP_OPEN = 128,
};

typedef struct group_folder {
    char *path;
    int fd;
    bool has_syncfs;
} group_folder;

typedef struct group_file {
    const group_folder *folder;
    char *path; /* below the directory */
    uint64_t temporary;
    int fd; /* -1 once closed */
    enum { FILE_WRITTEN, FILE_FILED, FILE_REJECTED } state;
    uint8_t signature[PQ_SIGNATURE_SIZE], sha256[PQ_DIGEST_MAX];
} group_file;

typedef struct group {
    const char *directory;
    size_t file_count, folder_count, open_count;
    uint64_t bytes;
    bool has_private; /* a file that others may not read */
    group_file files[GROUP_FILES];
    group_folder folders[GROUP_FOLDERS + 1]; /* the last may be needed for rejects */
} group;

typedef struct group_name {
    char text[48];
} group_name;

/* A temporary name starts with what its owner's all do. */
group_name group_temporary_prefix(uint64_t owner);
group_name group_temporary_name(uint64_t owner, uint64_t temporary);

/* ".rejected/SIGNATURE" */
group_name group_rejected_path(const uint8_t *signature);

/* The folder for this file, opened once for the group. NULL, with errno set, as safe_path_open().
 */
const group_folder *group_folder_for(group *files, const char *path, folder_maker *may_make,
                                     void *context);

/* Whether this errno means that a path can never be made, rather than not now. */
bool group_path_is_impossible(int cause);

bool group_has_path(const group *files, const char *path, size_t length);
bool group_has_temporary(const group *files, uint64_t temporary);

/* Takes in the first unused file, which has been written. False, with errno set, if closing it
 * shows that a write failed. */
bool group_add(group *files, uint64_t size);

/* Syncs the files, renames them in order, and syncs their folders. */
pq_status group_publish(group *files, uint64_t owner, pq_error *error);

/* Removes what still has a temporary name, and empties the group. */
void group_clear(group *files, uint64_t owner);
