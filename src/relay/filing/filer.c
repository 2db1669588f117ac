#include "relay/filing/filer_state.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/thread.h"
#include "relay/common/path_template.h"
#include "relay/filing/dot_file.h"
#include "relay/filing/medium/object_file.h"
#include "relay/s3/upload.h"

#include <fts.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#define GROUP_BYTES (256 * MIB)
#define GROUP_MEMORY (32 * MIB)

static void *publish_groups(void *argument)
{
    filer *files = argument;
    for (;;) {
        while (sem_wait(&files->work) != 0)
            continue;
        if (!files->committed)
            return NULL;
        files->outcome = archive_publish(files->place, files->committed, &files->failure);
        eventfd_write(files->done_fd, 1);
    }
}

static uint32_t owner_on_this_host(const char *owner)
{
    struct utsname host = {0};
    uname(&host);
    return (uint32_t)checksum_seeded(owner, strlen(owner),
                                     checksum_of(host.nodename, strlen(host.nodename)));
}

pq_status filer_open(const filer_options *options, filer **made, pq_error *error)
{
    filer *files = must_alloc(1, sizeof *files);
    files->options = *options;
    files->options.layout = options->layout ? options->layout : "%id";
    snprintf(files->prefix, sizeof files->prefix, TEMPORARY_PREFIX "%08" PRIx32 "-",
             owner_on_this_host(options->owner));
    files->place = archive_new(&files->options);
    files->groups[0].directory = files->groups[1].directory = options->directory;
    files->writing = files->groups;
    sem_init(&files->work, 0, 0);
    files->sum = checksum_new();
    files->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    pq_status status = hasher_new(&files->hashing, error);
    if (!files->sum || files->done_fd < 0)
        status = error_system(error, "cannot start filing");
    if (status == PQ_OK)
        status = thread_start(&files->thread, publish_groups, files, error);
    files->has_thread = status == PQ_OK;
    if (status == PQ_OK)
        *made = files;
    else
        filer_close(files);
    return status;
}

void filer_close(filer *files)
{
    if (!files)
        return;
    filer_abort(files);
    filer_collect(files, true, NULL, NULL);
    group_clear(files->writing);
    if (files->has_thread) {
        sem_post(&files->work);
        pthread_join(files->thread, NULL);
    }
    close_quietly(files->done_fd);
    sem_destroy(&files->work);
    hasher_free(files->hashing);
    checksum_free(files->sum);
    archive_free(files->place);
    free(files->uncached.buffer);
    free(files);
}

bool filer_is_full(const filer *files)
{
    const group *writing = files->writing;
    return writing->file_count == GROUP_FILES || writing->folder_count >= GROUP_FOLDERS ||
           writing->open_count >= GROUP_OPEN || writing->bytes >= GROUP_BYTES ||
           writing->in_memory >= GROUP_MEMORY;
}

bool filer_commit(filer *files)
{
    if (files->committed)
        return false;
    files->committed = files->writing;
    files->writing = files->groups + (files->writing == files->groups);
    files->outcome = PQ_AGAIN;
    sem_post(&files->work);
    return true;
}

int filer_fd(const filer *files)
{
    return files->done_fd;
}

static filer_counts counts_of(const group *filed)
{
    filer_counts counts = {
        .products = filed->file_count, .bytes = filed->bytes, .conflicts = filed->conflicts};
    for (size_t i = 0; i < filed->file_count; i++) {
        counts.rejected += filed->files[i].outcome == FILE_REJECTED;
        counts.held += filed->files[i].outcome == FILE_HELD;
        counts.stale += filed->files[i].outcome == FILE_STALE;
    }
    return counts;
}

pq_status filer_collect(filer *files, bool wait, filer_counts *counts, pq_error *error)
{
    if (!files->committed)
        return PQ_END;
    if (!wait && files->outcome == PQ_AGAIN)
        return PQ_AGAIN;
    while (eventfd_read(files->done_fd, &(eventfd_t){0}) != 0)
        poll(&(struct pollfd){files->done_fd, POLLIN, 0}, 1, -1);
    pq_status status = files->outcome;
    filer_counts filed = status == PQ_OK ? counts_of(files->committed) : (filer_counts){0};
    files->has_missed &= !filed.products;
    for (size_t i = 0; status != PQ_OK && i < files->committed->file_count; i++)
        files->has_missed |= object_file_missed(&files->committed->files[i]);
    files->rejected += filed.rejected;
    files->placed += filed.products - filed.rejected;
    if (status == PQ_OK && counts)
        *counts = filed;
    if (status != PQ_OK) {
        if (error)
            *error = files->failure;
        filer_abort(files);
        group_clear(files->writing);
    }
    group_clear(files->committed);
    files->committed = NULL;
    return status;
}

uint64_t filer_rejected(const filer *files)
{
    return files->rejected;
}

uint64_t filer_placed(const filer *files)
{
    return files->placed;
}

pq_status filer_pace(filer *files, pq_error *error)
{
    pq_status status = filer_collect(files, filer_is_full(files), NULL, error);
    if (status == PQ_OK || status == PQ_END)
        filer_commit(files);
    return status == PQ_END || status == PQ_AGAIN ? PQ_OK : status;
}

pq_status filer_flush(filer *files, pq_error *error)
{
    pq_status status = filer_collect(files, true, NULL, error);
    if (status != PQ_OK && status != PQ_END)
        return status;
    filer_commit(files);
    return filer_collect(files, true, NULL, error);
}

static void sweep_folder(const filer *files, char *top)
{
    FTS *walk = fts_open((char *[]){top, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (strncmp(entry->fts_name, files->prefix, strlen(files->prefix)) == 0)
            unlink(entry->fts_path);
    if (walk)
        fts_close(walk);
}

bool filer_sweep(filer *files)
{
    const filer_options *options = &files->options;
    char *top = dot_file_folder(options->directory, options->catalogue);
    if (!options->remote)
        sweep_folder(files, top);
    bool done = !options->remote || upload_sweep(options->remote, top);
    free(top);
    return done;
}
