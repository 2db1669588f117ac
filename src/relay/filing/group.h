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
    dev_t device;
    bool has_syncfs;
} group_folder;

typedef struct group_file {
    pq_info info; /* its strings are in `description` */
    void *description;
    char *path;                 /* the one that it wants, below the directory; may be empty */
    char *aside;                /* where it went instead, or NULL */
    const char *fault;          /* why it cannot have that path, or NULL */
    const group_folder *folder; /* the one that has its temporary name; NULL once named */
    char temporary[48];
    int fd; /* -1 once closed */
    uint8_t sha256[PQ_DIGEST_MAX];
} group_file;

typedef struct group {
    const char *directory;
    size_t file_count, folder_count, open_count;
    uint64_t bytes;
    bool has_private; /* a file that others may not read */
    group_file files[GROUP_FILES];
    group_folder folders[GROUP_FOLDERS + 1]; /* the last may be needed for rejects */
} group;

/* Called once a group's files are durable under their names, and before anyone is told so. After a
 * failure or a crash the same files come again. */
typedef pq_status group_recorder(void *context, const group *files, pq_error *error);

/* The folder for this file, opened once for the group. NULL, with errno set, as safe_path_open().
 */
const group_folder *group_folder_for(group *files, const char *path, folder_maker *may_make,
                                     void *context);

/* Whether this errno means that a path can never be made, rather than not now. */
bool group_path_is_impossible(int cause);

bool group_has_path(const group *files, const char *path, size_t length);
bool group_has_temporary(const group *files, const char *temporary);

/* Takes in the first unused file, which has been written. False, with errno set, if closing it
 * shows that a write failed. */
bool group_add(group *files);

/* Syncs the files, chooses and gives their names in order, syncs those, and calls `record`, which
 * may be NULL. */
pq_status group_publish(group *files, group_recorder *record, void *context, pq_error *error);

/* Frees a file, and removes it if it still has a temporary name. */
void group_drop(group_file *file);
void group_clear(group *files);
