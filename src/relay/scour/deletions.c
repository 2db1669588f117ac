#include "relay/scour/deletions.h"

#include "base/alloc.h"
#include "base/io.h"
#include "product/file_state.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/filing/amend.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BATCH = 512 };

typedef struct deletion {
    char *shown, *access, *below; /* its path for people, from folder_fd, and from the top */
    struct stat seen;
    int cause;
} deletion;

struct deletions {
    deletion_listener *hear;
    void *context;
    char *top, *below; /* of the folder: its archive, and its path in there; or NULL */
    char *opened;      /* the archive that `records` are of; or NULL */
    amender *records;
    size_t record_count;
    bool refused; /* a catalogue of `opened` could not be told, so its files stay */
    bool failed;
    int folder_fd;
    deletion files[BATCH];
    size_t count;
};

deletions *deletions_new(deletion_listener *hear, void *context)
{
    deletions *batch = must_alloc(1, sizeof *batch);
    batch->hear = hear;
    batch->context = context;
    return batch;
}

static void close_records(deletions *batch)
{
    while (batch->record_count)
        amend_close(&batch->records[--batch->record_count]);
    free(batch->records);
    free(batch->opened);
    batch->records = NULL;
    batch->opened = NULL;
    batch->refused = false;
}

/* A full disk refuses nothing, since deleting may be what ends it. */
static void fail(deletions *batch, const pq_error *error)
{
    batch->failed = true;
    batch->refused |= error->system_errno != ENOSPC;
    log_error(batch->refused ? "%s; so no more is deleted in %s"
                             : "%s; audit will find files missing from %s",
              error->message, batch->top);
}

static void open_records(deletions *batch)
{
    close_records(batch);
    batch->opened = must_copy(batch->top);
    dot_file dot;
    pq_error error = {0};
    if (!dot_file_read(batch->top, &dot)) {
        error_fill_system(&error, "cannot read %s/" DOT_FILE, batch->top);
        fail(batch, &error);
    }
    batch->records = must_alloc(dot.count + 1, sizeof *batch->records);
    for (size_t i = 0; i < dot.count; i++) {
        catalogue *files;
        pq_status status = dot_file_open_catalogue(batch->top, dot.catalogues[i], &files, &error);
        if (status == PQ_OK)
            batch->records[batch->record_count++] = amend_open(files);
        else if (status == PQ_NOT_FOUND)
            log_warn("%s, so it is not told what is deleted in %s", error.message, batch->top);
        else
            fail(batch, &error);
    }
    dot_file_free(&dot);
}

/* ENOENT also if it is no longer the file that was found to be old. */
static int delete_file(deletions *batch, const deletion *file)
{
    struct stat now;
    if (fstatat(batch->folder_fd, file->access, &now, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    if (now.st_ino != file->seen.st_ino ||
        nanoseconds(now.st_ctim) != nanoseconds(file->seen.st_ctim))
        return ENOENT;
    if (unlinkat(batch->folder_fd, file->access, 0) != 0)
        return errno;
    for (size_t i = 0; i < batch->record_count; i++) {
        catalogue_row *row = catalogue_at(batch->records[i].files, file->below);
        if (row)
            amend_remove(&batch->records[i], row);
        free(row);
    }
    return 0;
}

/* Signals wait, so that none comes between a deletion and its record. */
static void delete_batch(deletions *batch)
{
    pq_error error;
    sigset_t all, before;
    int turn = dot_file_lock(batch->top, false);
    for (size_t i = 0; i < batch->record_count; i++) {
        catalogue_lock(batch->records[i].files);
        if (database_status(catalogue_database(batch->records[i].files), &error) != PQ_OK)
            fail(batch, &error);
    }
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (size_t i = 0; i < batch->count && !batch->refused; i++)
        batch->files[i].cause = delete_file(batch, &batch->files[i]);
    bool recorded = true;
    for (size_t i = 0; i < batch->record_count; i++) {
        if (amend_commit(&batch->records[i], &error) == PQ_OK || batch->refused)
            continue;
        fail(batch, &error);
        recorded = false;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    close_quietly(turn);
    if (!recorded && !batch->refused)
        close_records(batch); /* to try afresh */
}

static void finish(deletions *batch)
{
    if (!batch->count)
        return;
    if (!batch->opened || strcmp(batch->opened, batch->top) != 0)
        open_records(batch);
    if (!batch->refused)
        delete_batch(batch);
    close(batch->folder_fd);
    for (deletion *file = batch->files; file < batch->files + batch->count; file++) {
        batch->hear(batch->context, file->shown, file->seen.st_size, file->cause);
        free(file->shown);
        free(file->access);
        free(file->below);
    }
    batch->count = 0;
}

bool deletions_free(deletions *batch)
{
    deletions_enter(batch, NULL);
    close_records(batch);
    bool failed = batch->failed;
    free(batch);
    return !failed;
}

bool deletions_enter(deletions *batch, const char *folder)
{
    finish(batch);
    free(batch->top);
    free(batch->below);
    batch->top = folder ? dot_file_find_top(folder) : NULL;
    batch->below = batch->top ? must_copy(path_below(batch->top, folder)) : NULL;
    return batch->top;
}

bool deletions_spare(const deletions *batch, const char *name)
{
    const char *from_top = *batch->below ? batch->below : name;
    return path_below(VERSIONS_FOLDER, from_top) || path_below(REJECTED_FOLDER, from_top) ||
           strcmp(name, DOT_FILE) == 0 ||
           strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
}

void deletions_add(deletions *batch, const FTSENT *file)
{
    if (!batch->count) /* fts(3) may have left it by the time that the batch is finished */
        batch->folder_fd = open(".", O_PATH | O_CLOEXEC);
    batch->files[batch->count++] =
        (deletion){must_copy(file->fts_path), must_copy(file->fts_accpath),
                   must_format("%s%s%s", batch->below, *batch->below ? "/" : "", file->fts_name),
                   *file->fts_statp, ENOENT};
    if (batch->count == BATCH)
        finish(batch);
}
