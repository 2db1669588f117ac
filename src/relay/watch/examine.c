#include "relay/watch/examine.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/description.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "relay/beneath.h"

#include <errno.h>
#include <stdio.h>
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
    if (source_is_missing(cause))
        return drop(from, file);
    source_fault(from, file->path, PENDING_FAULTY, cause, strerror(cause));
    return EXAMINE_LATER;
}

static examine_verdict refuse(source *from, pending_file *file, int cause, const char *reason)
{
    source_fault(from, file->path, cause == EFBIG ? PENDING_FAULTY : PENDING_UNFIT, cause, reason);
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
    int fd = beneath_open(from->options->directory, file->path, strlen(file->path), NULL, NULL);
    if (fd < 0)
        return fail(from, file, errno);
    close(fd);
    return EXAMINE_FOLDER;
}

/* The line in which the file has to wait, or PENDING_LINES. */
static pending_line wait_for(const source *from, pending_file *file, const stamp *now, int fd)
{
    int64_t time = clock_steady();
    if (!file->unchanged || !stamps_equal(&file->seen, now))
        file->unchanged = time;
    file->seen = *now;
    int64_t still = time - file->unchanged;
    if (!from->remote)
        still = MAX(still, clock_wall() - now->ctime / 1000);

    source_writers writers = source_writers_of(from, fd);
    if (writers == WRITERS_SOME ||
        (writers == WRITERS_UNKNOWN && file->line == PENDING_WRITING && still < CLOSE_PATIENCE))
        return PENDING_WRITING;
    bool closed = file->line == PENDING_CLOSED || (file->line == PENDING_NEW && !writers);
    if (closed)
        return still < PENDING_QUIET ? PENDING_CLOSED : PENDING_LINES;
    return still < from->waiting.delays[PENDING_SETTLING] ? PENDING_SETTLING : PENDING_LINES;
}

static bool has_checksum(int fd, uint64_t expected)
{
    char bytes[64 * KIB];
    checksum *sum = checksum_new();
    ssize_t size = -1;
    while (sum && (size = read_full(fd, bytes, sizeof bytes)) > 0)
        checksum_add(sum, bytes, (size_t)size);
    bool same = size == 0 && checksum_value(sum) == expected;
    checksum_free(sum);
    lseek(fd, 0, SEEK_SET);
    return same;
}

/* `row` is what the ledger has, or has no state. False if the file turns out to have been sent. */
static bool note_intent(source *from, candidate *ready, ledger_row *row)
{
    stamp now = stamp_of(&ready->status);
    if (row->state && row->checksum && stamps_alike(&row->seen, &now) &&
        ledger_row_covers(row, &row->seen) && has_checksum(ready->fd, row->checksum)) {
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
    pending_line line = wait_for(from, file, &now, ready->fd);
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
    if (strlen(file->path) > PQ_ID_MAX)
        return refuse(from, file, ENAMETOOLONG, "its path is longer than an id can be");
    if (!source_stat(from, file->path, &ready->status))
        return fail(from, file, errno);
    if (S_ISDIR(ready->status.st_mode))
        return examine_folder(from, file);
    if (!filter_takes(&from->paths, file->path))
        return drop(from, file);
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
