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
    bool is_apart; /* on another disk than the top */
} group_folder;

typedef enum file_outcome {
    FILE_WRITTEN,
    FILE_IN_PLACE,
    FILE_CONFLICT, /* under .versions */
    FILE_REJECTED, /* under .rejected */
    FILE_STALE,    /* dropped, since a later version has been filed */
    FILE_HELD,     /* a marker, kept aside until its set is whole */
} file_outcome;

typedef struct group_file {
    pq_info info; /* its strings are in `description` */
    void *description;
    char *path;                 /* the one that it wants, below the directory; may be empty */
    const char *fault;          /* why it cannot have that path, or NULL */
    bool waits;                 /* the fault is one of permission, or of room */
    const group_folder *folder; /* the one that has its temporary name; NULL once that is gone */
    char temporary[48];
    struct object_file *object; /* in a bucket, in place of those two */
    int fd;                     /* -1 once closed */
    int64_t mtime;              /* as the file system keeps it, in nanoseconds */
    uint8_t sha256[PQ_DIGEST_MAX];

    file_outcome outcome;
    uint64_t inode; /* these two: of a file that was in place already with these bytes; else 0 */
    int64_t ctime;
    char *conflict; /* the path of the copy, its own or another file's, that it caused to be kept */
    bool was_filed; /* the catalogue has had this version, or a later one, in place */
    bool replaces;  /* an earlier version had its path */
    int64_t last_kept; /* the highest key among its versions that were aside before it came */
} group_file;

typedef struct group {
    const char *directory;
    size_t file_count, folder_count, open_count;
    uint64_t bytes, conflicts, in_memory; /* the last: bytes */
    bool has_private;                     /* a file that others may not read */
    group_file files[GROUP_FILES];
    group_folder folders[GROUP_FOLDERS + 2]; /* rejects may need the top, and their own */
} group;

/* The folder for this file, opened once for the group. NULL, with errno set, as safe_path_open().
 */
const group_folder *group_folder_for(group *files, const char *path, folder_maker *may_make,
                                     void *context);

/* Sets the file's fault, if this errno concerns its own path and need not stop other files. */
bool group_note_fault(group_file *file, int cause);

bool group_has_path(const group *files, const char *path, size_t length);
bool group_has_temporary(const group *files, const char *temporary);

/* Takes in the first unused file, which has been written. False, with errno set, if closing it
 * shows that a write failed. */
bool group_add(group *files);

/* Before and after the files get their names. False, with errno set. */
bool group_sync_contents(group *files);
bool group_sync_names(const group *files);
bool group_sync_folder_and_parents(const group_folder *folder);

void group_drop_temporary(group_file *file);

/* Frees a file, and removes it if it still has a temporary name. */
void group_drop(group_file *file);
void group_clear(group *files);
