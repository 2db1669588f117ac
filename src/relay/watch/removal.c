#include "relay/watch/removal.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/io.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"
#include "relay/watch/overlap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEP = 1024 };
#define RETRY (10 * SECOND)
#define PAUSE (100 * MILLISECOND) /* after a step that removed nothing */

typedef enum outcome {
    REMOVED,
    IN_USE,
    NEEDED,
    ARCHIVED,
    FAILED,
    WRITERS_HIDDEN,
    WRITERS_REMOTE
} outcome;

/* A file that is being removed. */
typedef struct removal {
    watch_tree *tree;
    const char *name;
    char aside[64];
    int folder, fd;
    struct stat status;
} removal;

/* NFS and FUSE may not know RENAME_NOREPLACE. */
static void put_back(const removal *file)
{
    int folder = file->folder;
    if (renameat2(folder, file->aside, folder, file->name, RENAME_NOREPLACE) != 0 &&
        errno == EINVAL && faccessat(folder, file->name, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
        renameat(folder, file->aside, folder, file->name);
}

/* Of other hosts' writers nothing can tell but the operator, with quiet=. */
static outcome check_writers(removal *file)
{
    watch_tree *tree = file->tree;
    tree_writers writers = tree_writers_of(tree, file->fd, &file->status);
    if (writers != WRITERS_UNKNOWN)
        return writers == WRITERS_NONE ? REMOVED : IN_USE;
    if (!tree_is_remote(tree, file->fd, &file->status))
        return WRITERS_HIDDEN;
    return tree->options->quiet ? REMOVED : WRITERS_REMOTE;
}

/* Coarse or foreign times do not prove that it is what was sent. If it is not, it goes again. */
static bool is_as_sent(removal *file, ledger_row *row)
{
    watch_tree *tree = file->tree;
    file_state now = file_state_of(&file->status);
    bool same = S_ISREG(file->status.st_mode) && file_states_equal(&row->seen, &now);
    if (same && (file_state_grain(&now) || tree_is_remote(tree, file->fd, &file->status)) &&
        !tree_begins_as_sent(tree, file->fd, row)) {
        row->state = LEDGER_OUTDATED;
        same = false;
    }
    if (!same)
        pending_add_found(&tree->waiting, row->path, PENDING_FOUND, now.mtime / 1000);
    return same;
}

/* At any moment a new file may be renamed into place, or this one be opened. So it is first moved
 * aside, and looked at again there. A full disk may have no room even for the new name. */
static outcome unlink_exactly(removal *file)
{
    const char *name = file->aside;
    if (renameat(file->folder, file->name, file->folder, name) != 0) {
        if (errno != ENOSPC && errno != EDQUOT)
            return FAILED;
        name = file->name;
    }
    struct stat moved = {0};
    bool found = fstatat(file->folder, name, &moved, AT_SYMLINK_NOFOLLOW) == 0;
    file_state before = file_state_of(&file->status), after = file_state_of(&moved);
    bool same = found && moved.st_ino == file->status.st_ino && file_states_alike(&before, &after);
    outcome result = same ? check_writers(file) : IN_USE;
    close(file->fd); /* or NFS would keep it under another name */
    file->fd = -1;
    if (result == REMOVED && unlinkat(file->folder, name, 0) == 0)
        return REMOVED;
    int cause = errno;
    put_back(file);
    errno = cause;
    return result == REMOVED ? FAILED : result;
}

/* With FAILED, errno is set. */
static outcome remove_file(watch_tree *tree, ledger_row *row)
{
    removal file = {.tree = tree, .name = path_name(row->path)};
    if (pending_find(&tree->waiting, row->path))
        return IN_USE;
    if ((file.folder = tree_folder(tree, row->path)) < 0)
        return FAILED;
    if (tree_is_archive(tree) || confirmations_copies(&row->receipts) < row->receipts.count)
        return ARCHIVED;
    snprintf(file.aside, sizeof file.aside, TEMPORARY_PREFIX "removing-%" PRIx64,
             checksum_of(file.name, strlen(file.name)));
    if ((file.fd = tree_open(tree, row->path)) < 0 && errno == ENOENT) {
        put_back(&file); /* a crash may have left it aside */
        file.fd = tree_open(tree, row->path);
    }
    if (file.fd < 0)
        return errno == EWOULDBLOCK ? IN_USE : FAILED;
    outcome result = fstat(file.fd, &file.status) == 0 ? check_writers(&file) : FAILED;
    if (result == REMOVED)
        result = !is_as_sent(&file, row)    ? IN_USE
                 : overlaps_need(tree, row) ? NEEDED
                                            : unlink_exactly(&file);
    close_quietly(file.fd);
    return result;
}

static void remove_empty_folders(watch_tree *tree, const char *file)
{
    char *path = must_copy(file);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        int parent = tree_folder(tree, path);
        if (parent < 0 || unlinkat(parent, path_name(path), AT_REMOVEDIR) != 0)
            break;
    }
    free(path);
}

static void complain(watch_tree *tree, const char *path, outcome result)
{
    const char *reason =
        result == WRITERS_HIDDEN
            ? "the kernel does not tell whether it is open; give the relay CAP_LEASE, as "
              "pqrelay.service does, or run it as the file's owner"
        : result == WRITERS_REMOTE
            ? "another host may have it open; set quiet= to longer than any writer pauses"
            : strerror(errno);
    shown_path file = tree_show(tree, path);
    row_set_error(tree->self->row, "cannot remove %s: %s", file.text, reason);
    log_warn("cannot remove %s: %s", file.text, reason);
}

/* True if it is gone. */
static bool try_removal(watch_tree *tree, ledger_row *row, int64_t now)
{
    outcome result = remove_file(tree, row);
    bool gone = result == REMOVED || (result == FAILED && tree_is_missing(errno));
    if (gone) {
        log_debug("removed %s", row->path);
        row->state = LEDGER_OUTDATED;
        row->gone = now;
    } else if (result == ARCHIVED) {
        log_warn("%s is not removed, since it is an archive's own copy",
                 tree_show(tree, row->path).text);
        row->state = LEDGER_DONE;
    } else if (result == NEEDED) {
        row->time = now - tree->options->remove_after + MIN(MAX(now - row->since, PAUSE), RETRY);
    } else {
        if (result != IN_USE)
            complain(tree, row->path, result);
        row->time = now - tree->options->remove_after + RETRY;
    }
    if (result == REMOVED && tree->options->prune)
        remove_empty_folders(tree, row->path);
    return gone;
}

int64_t removal_step(watch_tree *tree, confirmer *confirming)
{
    const config_confirm *rule = &tree->options->confirm;
    int64_t grace = tree->options->remove_after, now = clock_wall(), next = now + PAUSE;
    ledger_row row;
    if (grace < 0 || !ledger_first(tree->records, LEDGER_NEXT_REMOVABLE, &row))
        return INT64_MAX;
    if (now - row.time < grace)
        return now + MIN(grace - (now - row.time), HOUR);
    if ((!confirm_catch_up(confirming) && !rule->next_hop) ||
        !ledger_begin_removing(tree->records, now - grace))
        return next;
    overlaps_update(tree);
    for (int i = 0; i < STEP && ledger_first(tree->records, LEDGER_NEXT_REMOVABLE, &row) &&
                    now - row.time >= grace;
         i++) {
        /* It may have been judged by an earlier confirm=. */
        if (confirmations_suffice(&row.receipts, rule, true) && try_removal(tree, &row, now))
            next = now;
        ledger_put(tree->records, &row);
    }
    ledger_end_removing(tree->records);
    return next;
}
