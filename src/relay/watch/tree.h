/* The watched directory, with what all of the watcher's parts share. Paths are relative to it. */
#pragma once

#include "product/privacy.h"
#include "relay/config/filter.h"
#include "relay/records/ledger.h"
#include "relay/watch/pending.h"
#include "relay/worker/worker.h"

/* No more files than this are kept in mind for any one reason. Scans find the rest again. */
enum { TREE_FILES_MOST = 32768 };

/* One in so many of the folders on the way to a file stays open, so that depth costs little. */
enum { TREE_KEEP_EVERY = 32, TREE_KEPT_MOST = PQ_ID_MAX / 2 / TREE_KEEP_EVERY + 3 };

typedef struct open_folder {
    int fd;
    size_t depth, length; /* of its path, with the last slash */
    privacy inside;
    bool archived;  /* it is in an archive, which is the top or below it... */
    size_t archive; /* ...and whose path is this long */
} open_folder;

typedef enum device_kind { DEVICE_UNKNOWN, DEVICE_LOCAL, DEVICE_FUSE, DEVICE_NETWORK } device_kind;

typedef struct watch_tree {
    worker *self;
    const config_watch *options;
    feed_name feed;
    filter paths;
    ledger *records;
    pending waiting;
    int64_t asking_since; /* when the back-off of questions last began anew */
    /* Every deletion is known since then, by clock_wall(); INT64_MAX until pruning has found those
     * that no event told of. */
    int64_t seeing_since;
    char pruned_to[PQ_ID_MAX + 1];
    bool overlooked; /* there were too many faulty files to keep in mind */
    /* The topmost folders that are remote, as far as scans have come; "" if the directory is. */
    char **remote_folders;
    size_t remote_count;
    struct overlap *overlaps;
    uint64_t overlaps_for;  /* the fingerprint of the configuration that they are of */
    privacy folder_privacy; /* of the folder that tree_folder() last gave */
    /* The rest is its own. */
    char folder[PQ_ID_MAX + 1];
    open_folder kept[TREE_KEPT_MOST];
    size_t kept_count;
    uint64_t identity;
    dev_t device;
    device_kind device_kind;
} watch_tree;

/* A descriptor for the folder of `path`, which lasts until the next call. -1, with errno set. */
int tree_folder(watch_tree *tree, const char *path);

/* These two are about the folder that tree_folder() last gave. Whether it is part of an archive,
 * other than one that only hands its files on to this line; and whether this file in it has been
 * sent and filed there several times over. */
bool tree_is_archive(const watch_tree *tree);
bool tree_goes_round(const watch_tree *tree, const char *path);

/* Closes it, so that the next call sees what is there then, and the disk can be unmounted. */
void tree_rest(watch_tree *tree);

/* The description of one of its files, without attributes. It borrows `path`. */
pq_info tree_describe(const watch_tree *tree, const char *path, uint64_t size, int64_t version);

/* Files may have been deleted with no event. */
void tree_note_unseen(watch_tree *tree);

/* Random, and never 0. */
uint64_t tree_new_identity(watch_tree *tree);

/* lstat(). On failure, errno is set. */
bool tree_stat(watch_tree *tree, const char *path, struct stat *status);

/* Opens a file for reading. -1, with errno set. */
int tree_open(watch_tree *tree, const char *path);

/* Whether this errno means that there is nothing at a path. */
bool tree_is_missing(int cause);

/* Whether others than this kernel may write an open file: then there are no events, nobody knows
 * its writers, and its times come from another clock. */
bool tree_is_remote(watch_tree *tree, int fd, const struct stat *status);

/* Adds an open folder to `remote_folders`, if it belongs there; and empties them. */
void tree_note_folder(watch_tree *tree, int fd, const char *path);
void tree_forget_folders(watch_tree *tree);

typedef enum tree_writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN } tree_writers;

/* Whether any process has this file open for writing. The kernel tells only its owner, or a
 * process with CAP_LEASE. */
tree_writers tree_writers_of(watch_tree *tree, int fd, const struct stat *status);

/* Whether an open file has, at its start, all that this row says was sent. False too if it cannot
 * be read. */
bool tree_begins_as_sent(watch_tree *tree, int fd, const ledger_row *row);

/* A file's whole path; without its middle if it is so long that it would crowd out a message. */
typedef struct shown_path {
    char text[256];
} shown_path;

shown_path tree_show(const watch_tree *tree, const char *path);

/* Puts a file in PENDING_FAULTY or PENDING_UNFIT, and shows the fault in status. It is logged
 * unless `cause`, an errno, is the one last logged for this file. The file may be dropped. */
void tree_fault(watch_tree *tree, const char *path, pending_line line, int cause,
                const char *reason);
