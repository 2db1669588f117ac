#include "relay/watch/examine.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "product/description.h"
#include "relay/watch/marker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Where the kernel will not say who writes a file, a change by path (truncate, utimes) looks like
 * a write whose close is still to come. */
#define CLOSE_PATIENCE (10 * MINUTE)

static examine_verdict drop(watch_tree *tree, pending_file *file)
{
    pending_drop(&tree->waiting, file);
    return EXAMINE_LATER;
}

static examine_verdict fail(watch_tree *tree, pending_file *file, int cause)
{
    if (tree_is_missing(cause) || filter_excuses(&tree->paths, file->path))
        return drop(tree, file);
    if (cause == EWOULDBLOCK) /* a file server has it leased to a client */
        pending_move(&tree->waiting, file, PENDING_SETTLING);
    else
        tree_fault(tree, file->path, PENDING_FAULTY, cause, strerror(cause));
    return EXAMINE_LATER;
}

static examine_verdict refuse(watch_tree *tree, pending_file *file, int cause, const char *reason)
{
    bool is_data = cause == ENAMETOOLONG || cause == EMLINK;
    tree_fault(tree, file->path, is_data ? PENDING_FAULTY : PENDING_UNFIT, cause, reason);
    return EXAMINE_LATER;
}

/* Only a folder that could not be read is worth another scan. */
static examine_verdict examine_folder(watch_tree *tree, pending_file *file)
{
    if (!file->reported)
        return drop(tree, file);
    char *inside = must_format("%s%s", file->path, *file->path ? "/" : "");
    int folder = tree_folder(tree, inside), cause = errno;
    free(inside);
    if (folder >= 0 && faccessat(folder, ".", X_OK, AT_EACCESS) == 0)
        return EXAMINE_FOLDER;
    return fail(tree, file, folder < 0 ? cause : errno);
}

/* For how long the file has been as it is. Another host's clock says nothing of that. */
static int64_t time_at_rest(watch_tree *tree, const candidate *ready, const file_state *now)
{
    pending_file *file = ready->file;
    int64_t time = clock_steady();
    bool changed = file->unchanged && !file_states_equal(&file->seen, now);
    if (changed)
        pending_renew(&tree->waiting, file, age_of(&ready->status).written / 1000);
    if (changed && file->line == PENDING_FAULTY) /* no close has told of it */
        file->closed = false;
    if (changed || !file->unchanged)
        file->unchanged = time;
    file->seen = *now;
    if (tree_is_remote(tree, ready->fd, &ready->status))
        return time - file->unchanged;
    return MAX(time - file->unchanged, clock_wall() - now->ctime / 1000);
}

/* The line in which the file has to wait, or PENDING_LINES. */
static pending_line wait_for(watch_tree *tree, const candidate *ready, const file_state *now)
{
    pending_file *file = ready->file;
    int64_t still = time_at_rest(tree, ready, now);
    tree_writers writers = tree_writers_of(tree, ready->fd, &ready->status);
    if (writers == WRITERS_SOME ||
        (writers == WRITERS_UNKNOWN && file->line == PENDING_WRITING && still < CLOSE_PATIENCE))
        return PENDING_WRITING;
    file->closed |= file->line == PENDING_NEW && writers == WRITERS_NONE;
    if (still < tree->waiting.delays[file->closed ? PENDING_CLOSED : PENDING_SETTLING])
        return file->closed ? PENDING_CLOSED : PENDING_SETTLING;
    if (still < MAX(tree->options->quiet, file_state_grain(now)))
        return PENDING_QUIETING;
    return pending_first_around(&tree->waiting, file) == file ? PENDING_LINES : PENDING_BEHIND;
}

/* In nanoseconds; 0 if the file system does not say. */
static int64_t birth_of(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME
               ? nanoseconds((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec})
               : 0;
}

/* Whether the file that was seen may have been deleted, and this one made or moved here, while no
 * events came; from other hosts none ever do. A wrong yes costs a conflict; a wrong no would
 * destroy the other in its archives. */
static bool may_be_another(watch_tree *tree, const candidate *ready, const file_state *seen)
{
    file_state now = file_state_of(&ready->status);
    int64_t born = birth_of(ready->fd);
    int64_t blind_until =
        tree_is_remote(tree, ready->fd, &ready->status) ? INT64_MAX : tree->seeing_since;
    if (born > seen->ctime)
        return born / 1000 < blind_until;
    if (now.size == seen->size && now.mtime == seen->mtime && now.mode != seen->mode)
        return false;
    return !file_states_equal(seen, &now) && now.ctime / 1000 < blind_until &&
           (!born || now.mtime < seen->ctime);
}

/* One that has only grown destroys nothing, whichever file it is. */
static bool keeps_identity(watch_tree *tree, const candidate *ready, const ledger_row *row)
{
    return row->identity && (!may_be_another(tree, ready, &row->seen) ||
                             (row->hashed && tree_begins_as_sent(tree, ready->fd, row)));
}

/* Whether only its ctime is new. A file that from=now skipped was never read, so there it takes an
 * event, or a new file in its place, to show a rewrite that kept both size and mtime. */
static bool has_same_content(watch_tree *tree, const candidate *ready, const ledger_row *row)
{
    file_state now = file_state_of(&ready->status);
    if (!row->state || !ledger_row_covers(row, &row->seen))
        return false;
    if (file_states_equal(&row->seen, &now)) /* it was missed for a while */
        return true;
    if (row->version)
        return file_states_alike(&row->seen, &now) && tree_begins_as_sent(tree, ready->fd, row);
    return row->seen.size == now.size && row->seen.mtime == now.mtime && !ready->file->written &&
           birth_of(ready->fd) <= row->seen.ctime;
}

/* `row` is what the ledger has, or has no state. False if the file turns out to have been sent. */
static bool note_intent(watch_tree *tree, candidate *ready, ledger_row *row)
{
    file_state now = file_state_of(&ready->status);
    if (has_same_content(tree, ready, row)) {
        row->seen = now;
        row->gone = 0;
        ledger_put(tree->records, row);
        return false;
    }
    bool again = row->state == LEDGER_INTENDED && file_states_equal(&row->seen, &now);
    int64_t mtime = MAX(ready->attributes.mtime, 1); /* version 0 means unset */
    ready->version = again ? row->version : row->state ? MAX(mtime, row->version + 1) : mtime;
    ready->run = again ? row->run : (ledger_run){0};
    ready->identity = keeps_identity(tree, ready, row) ? row->identity : tree_new_identity(tree);
    size_t used = strlen(ready->attributes.text);
    snprintf(ready->attributes.text + used, sizeof ready->attributes.text - used,
             "file=%016" PRIx64 "\n", ready->identity);
    *row = (ledger_row){.seen = now,
                        .version = ready->version,
                        .state = LEDGER_INTENDED,
                        .identity = ready->identity,
                        .since = clock_wall(),
                        .run = ready->run,
                        .counted = row->counted};
    text_copy(row->path, sizeof row->path, ready->file->path);
    ledger_put(tree->records, row);
    return true;
}

static examine_verdict examine_open(watch_tree *tree, candidate *ready, ledger_row *row)
{
    pending_file *file = ready->file;
    file_state now = file_state_of(&ready->status);
    pending_line line = wait_for(tree, ready, &now);
    if (line != PENDING_LINES) {
        pending_move(&tree->waiting, file, line);
        return EXAMINE_LATER;
    }
    if (!marker_may_go(tree, ready))
        return EXAMINE_LATER;
    return note_intent(tree, ready, row) ? EXAMINE_SEND : drop(tree, file);
}

examine_verdict examine(watch_tree *tree, pending_file *file, candidate *ready)
{
    *ready = (candidate){.file = file};
    file->looked_at = true;
    if (!tree_stat(tree, file->path, &ready->status))
        return fail(tree, file, errno);
    bool is_folder = S_ISDIR(ready->status.st_mode);
    if (!is_folder && !filter_takes(&tree->paths, file->path))
        return drop(tree, file);
    if (strlen(file->path) + is_folder > PQ_ID_MAX)
        return refuse(tree, file, ENAMETOOLONG,
                      "its path is longer than an id can be; give it a shorter one");
    if (is_folder)
        return examine_folder(tree, file);
    if (S_ISLNK(ready->status.st_mode))
        return refuse(tree, file, ELOOP, "it is a symbolic link, and links are not followed");
    if (!S_ISREG(ready->status.st_mode))
        return refuse(tree, file, ENODEV, "it is not a regular file");

    file_state now = file_state_of(&ready->status);
    ledger_row row;
    if (!ledger_get(tree->records, file->path, &row))
        row = (ledger_row){0};
    else if (ledger_row_covers(&row, &now) && !row.gone)
        return drop(tree, file);
    if (tree_goes_round(tree, file->path))
        return refuse(tree, file, EMLINK,
                      "it is a copy of copies, since an archive inside the watched directory files "
                      "what is sent from it; move the archive out");
    if ((ready->fd = tree_open(tree, file->path)) < 0)
        return fail(tree, file, errno);
    ready->attributes = attributes_of_file(&ready->status, tree->folder_privacy);
    examine_verdict verdict = examine_open(tree, ready, &row);
    if (verdict != EXAMINE_SEND)
        close(ready->fd);
    return verdict;
}
