#include "relay/watch/examine.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "product/description.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Where the kernel will not say who writes a file, a change by path (truncate, utimes) looks like
 * a write whose close is still to come. */
#define CLOSE_PATIENCE (10 * MINUTE)

static examine_verdict drop(source *from, pending_file *file)
{
    pending_drop(&from->waiting, file);
    return EXAMINE_LATER;
}

static examine_verdict fail(source *from, pending_file *file, int cause)
{
    if (source_is_missing(cause) || filter_excuses(&from->paths, file->path))
        return drop(from, file);
    if (cause == EWOULDBLOCK) /* a file server has it leased to a client */
        pending_move(&from->waiting, file, PENDING_SETTLING);
    else
        source_fault(from, file->path, PENDING_FAULTY, cause, strerror(cause));
    return EXAMINE_LATER;
}

static examine_verdict refuse(source *from, pending_file *file, int cause, const char *reason)
{
    bool is_data = cause == EFBIG || cause == ENAMETOOLONG;
    source_fault(from, file->path, is_data ? PENDING_FAULTY : PENDING_UNFIT, cause, reason);
    return EXAMINE_LATER;
}

static examine_verdict refuse_size(source *from, pending_file *file, uint64_t size, uint64_t most)
{
    char reason[200];
    snprintf(reason, sizeof reason,
             "it is too big (%s; the queue's max-product is %s): enlarge the queue with \"pqrelay "
             "resize\"",
             show_size(size).text, show_size(most).text);
    return refuse(from, file, EFBIG, reason);
}

/* Only a folder that could not be read is worth another scan. */
static examine_verdict examine_folder(source *from, pending_file *file)
{
    if (!file->reported)
        return drop(from, file);
    char *inside = must_format("%s%s", file->path, *file->path ? "/" : "");
    int folder = source_folder(from, inside), cause = errno;
    free(inside);
    if (folder >= 0 && faccessat(folder, ".", X_OK, AT_EACCESS) == 0)
        return EXAMINE_FOLDER;
    return fail(from, file, folder < 0 ? cause : errno);
}

/* For how long the file has been as it is. Another host's clock says nothing of that. */
static int64_t time_at_rest(source *from, const candidate *ready, const stamp *now)
{
    pending_file *file = ready->file;
    int64_t time = clock_steady();
    bool changed = file->unchanged && !stamps_equal(&file->seen, now);
    if (changed)
        pending_renew(&from->waiting, file, age_of(&ready->status).written / 1000);
    if (changed && file->line == PENDING_FAULTY) /* no close has told of it */
        file->closed = false;
    if (changed || !file->unchanged)
        file->unchanged = time;
    file->seen = *now;
    if (source_is_remote(from, ready->fd, &ready->status))
        return time - file->unchanged;
    return MAX(time - file->unchanged, clock_wall() - now->ctime / 1000);
}

/* The line in which the file has to wait, or PENDING_LINES. */
static pending_line wait_for(source *from, const candidate *ready, const stamp *now)
{
    pending_file *file = ready->file;
    int64_t still = time_at_rest(from, ready, now);
    source_writers writers = source_writers_of(from, ready->fd, &ready->status);
    if (writers == WRITERS_SOME ||
        (writers == WRITERS_UNKNOWN && file->line == PENDING_WRITING && still < CLOSE_PATIENCE))
        return PENDING_WRITING;
    file->closed |= file->line == PENDING_NEW && writers == WRITERS_NONE;
    if (still < from->waiting.delays[file->closed ? PENDING_CLOSED : PENDING_SETTLING])
        return file->closed ? PENDING_CLOSED : PENDING_SETTLING;
    if (still < MAX(from->options->quiet, stamp_grain(now)))
        return PENDING_QUIETING;
    return pending_first_around(&from->waiting, file) == file ? PENDING_LINES : PENDING_BEHIND;
}

static bool was_made_after(int fd, int64_t time)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
           status.stx_mask & STATX_BTIME &&
           nanoseconds((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec}) > time;
}

/* Whether only its ctime is new. A file that from=now skipped was never read, so there it takes an
 * event, or a new file in its place, to show a rewrite that kept both size and mtime. */
static bool has_same_content(source *from, const candidate *ready, const ledger_row *row)
{
    stamp now = stamp_of(&ready->status);
    if (!row->state || !ledger_row_covers(row, &row->seen))
        return false;
    if (row->version)
        return stamps_alike(&row->seen, &now) &&
               source_has_checksum(from, ready->fd, row->checksum);
    return row->seen.size == now.size && row->seen.mtime == now.mtime && !ready->file->written &&
           !was_made_after(ready->fd, row->seen.ctime);
}

/* `row` is what the ledger has, or has no state. False if the file turns out to have been sent. */
static bool note_intent(source *from, candidate *ready, ledger_row *row)
{
    stamp now = stamp_of(&ready->status);
    if (has_same_content(from, ready, row)) {
        row->seen = now;
        ledger_put(from->book, row);
        return false;
    }
    if (row->state == LEDGER_INTENDED && stamps_equal(&row->seen, &now)) {
        ready->version = row->version;
        return true;
    }
    int64_t mtime = MAX(ready->attributes.mtime, 1); /* version 0 means unset */
    ready->version = row->state ? MAX(mtime, row->version + 1) : mtime;
    *row = (ledger_row){.seen = now, .version = ready->version, .state = LEDGER_INTENDED};
    text_copy(row->path, sizeof row->path, ready->file->path);
    ledger_put(from->book, row);
    return true;
}

static examine_verdict examine_open(source *from, candidate *ready, ledger_row *row)
{
    pending_file *file = ready->file;
    stamp now = stamp_of(&ready->status);
    pending_line line = wait_for(from, ready, &now);
    if (line != PENDING_LINES) {
        pending_move(&from->waiting, file, line);
        return EXAMINE_LATER;
    }
    uint64_t most = pq_limits_of(from->self->queue).max_product;
    if ((uint64_t)now.size > most)
        return refuse_size(from, file, (uint64_t)now.size, most);
    return note_intent(from, ready, row) ? EXAMINE_SEND : drop(from, file);
}

examine_verdict examine(source *from, pending_file *file, candidate *ready)
{
    *ready = (candidate){.file = file};
    file->looked_at = true;
    if (!source_stat(from, file->path, &ready->status))
        return fail(from, file, errno);
    bool is_folder = S_ISDIR(ready->status.st_mode);
    if (!is_folder && !filter_takes(&from->paths, file->path))
        return drop(from, file);
    if (strlen(file->path) + is_folder > PQ_ID_MAX)
        return refuse(from, file, ENAMETOOLONG,
                      "its path is longer than an id can be; give it a shorter one");
    if (is_folder)
        return examine_folder(from, file);
    if (S_ISLNK(ready->status.st_mode))
        return refuse(from, file, ELOOP, "it is a symbolic link, and links are not followed");
    if (!S_ISREG(ready->status.st_mode))
        return refuse(from, file, ENODEV, "it is not a regular file");

    stamp now = stamp_of(&ready->status);
    ledger_row row;
    if (!ledger_get(from->book, file->path, &row))
        row.state = 0;
    else if (ledger_row_covers(&row, &now))
        return drop(from, file);
    if ((ready->fd = source_open(from, file->path)) < 0)
        return fail(from, file, errno);
    ready->attributes = attributes_of_file(&ready->status, from->folder_privacy);
    examine_verdict verdict = examine_open(from, ready, &row);
    if (verdict != EXAMINE_SEND)
        close(ready->fd);
    return verdict;
}

bool candidate_is_unchanged(const candidate *ready)
{
    struct stat status;
    if (fstat(ready->fd, &status) != 0 || status.st_ino != ready->status.st_ino)
        return false;
    stamp before = stamp_of(&ready->status), after = stamp_of(&status);
    /* Unlinking changes ctime too, but leaves a whole version that will not come again. */
    return status.st_nlink ? stamps_equal(&before, &after) : stamps_alike(&before, &after);
}
