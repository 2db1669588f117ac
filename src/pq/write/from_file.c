/* Hashing takes longer than copying, so for the largest files a thread copies ahead of it. */
#include "pq/from_file.h"

#include "base/thread.h"
#include "pq/reserved.h"
#include "pq/write/cutting.h"
#include "pq/write/draft.h"
#include "pq/write/repeats.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define SLICE (512 * KIB) /* hashed while it is still in the cache */
#define PIECE (64 * KIB)
#define THREAD_FROM (32 * MIB)

/* A hole is not read, which would fill the page cache with its zeros. */
static bool is_hole(const pq_file *file, uint64_t at, uint64_t end)
{
    if (file->status->st_blocks >= file->status->st_size / S_BLKSIZE)
        return false;
    off_t data = lseek(file->fd, (off_t)at, SEEK_DATA);
    return data < 0 ? errno == ENXIO : (uint64_t)data >= end;
}

/* Into the draft; or, with none, only into the hashes. Returns an errno, or 0. */
static int take_by_reading(const pq_file *file, uint64_t at, uint64_t end, bool hole)
{
    uint8_t bytes[PIECE];
    pq_error error;
    if (hole)
        memset(bytes, 0, sizeof bytes);
    for (size_t size; (size = MIN(sizeof bytes, end - at)); at += size) {
        if ((!hole && file_read(file->fd, at, bytes, size, &error) != PQ_OK) ||
            (file->draft && record_fill(file->queue, &file->draft->reserved, at - file->start,
                                        bytes, size, &error) != PQ_OK))
            return error.system_errno ? error.system_errno : EIO;
        if (!file->draft)
            cutter_add(file->cutting, bytes, size);
    }
    return 0;
}

/* GPFS, ZFS and some FUSE file systems cannot be the source of sendfile(). */
static bool copy_slice(pq_file *file)
{
    const pq *queue = file->queue;
    off_t at = (off_t)file->copied, end = (off_t)MIN(file->copied + SLICE, file->end);
    off_t place =
        record_content(queue, &file->draft->reserved) - queue->map + at - (off_t)file->start;
    bool hole = is_hole(file, (uint64_t)at, (uint64_t)end);
    if (!hole && lseek(queue->fd, place, SEEK_SET) == place)
        while (at < end && sendfile(queue->fd, file->fd, &at, (size_t)(end - at)) > 0)
            continue;
    if (!(file->cause = take_by_reading(file, (uint64_t)at, (uint64_t)end, hole)))
        file->copied = (uint64_t)end;
    sem_post(&file->progress);
    return !file->cause;
}

static void *copy_ahead(void *argument)
{
    pq_file *file = argument;
    while (file->copied < file->end && file->threaded && copy_slice(file))
        continue;
    return NULL;
}

static void start_copying(pq_file *file)
{
    file->copied = file->start;
    sem_init(&file->progress, 0, 0);
    file->threaded = file->info.size >= THREAD_FROM && file->end - file->start > SLICE;
    if (file->threaded && thread_start(&file->thread, copy_ahead, file, NULL) != PQ_OK)
        file->threaded = false;
}

/* Gives up the draft, if there is one. */
static pq_draft *stop_copying(pq_file *file)
{
    if (atomic_exchange(&file->threaded, false))
        pthread_join(file->thread, NULL);
    pq_draft *draft = file->draft;
    if (draft)
        sem_destroy(&file->progress);
    file->draft = NULL;
    return draft;
}

/* Makes the cutter, if the file is to be cut. */
static pq_status prepare(pq_file *file, pq_error *error)
{
    pq_info *info = &file->info;
    info->size = (uint64_t)file->status->st_size;
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    pq_status status = defaults_apply(&file->queue->defaults, info, clock_wall(), error);
    return status == PQ_OK && file->may_cut
               ? cutting_choose(file->queue, info, file->is_hashed ? CUT_HASHED : CUT_NEW,
                                info->size, file->split, &file->cutting, error)
               : status;
}

static pq_status begin_part(pq_file *file, pq_error *error)
{
    pq_status status = file->cutting ? PQ_OK : prepare(file, error);
    if (status == PQ_OK && file->cutting && !file->compared)
        file->compared = (status = repeats_compare(file, error)) == PQ_OK;
    if (status != PQ_OK)
        return status;
    cutter *cutting = file->cutting;
    if (cutting)
        cutter_begin(cutting);
    uint64_t end = cutting ? file->done + cutting->info.size : file->info.size;
    if (!cutting)
        status = (file->is_hashed ? draft_reserve_hashed : pq_reserve)(file->queue, &file->info,
                                                                       &file->draft, error);
    else if (end > file->resume || cutting->final)
        status = pq_reserve_segment(file->queue, cutting, &file->draft, error);
    if (status != PQ_OK)
        return status;
    file->start = file->done;
    file->end = end;
    if (file->draft) {
        file->draft->hashed = cutting ? NULL : &file->info;
        start_copying(file);
    }
    return PQ_AGAIN;
}

static pq_status take_slice(pq_file *file, pq_error *error)
{
    uint64_t at = file->done, end = MIN(at + SLICE, file->end);
    pq_draft *draft = file->draft;
    if (!draft) {
        int cause = take_by_reading(file, at, end, is_hole(file, at, end));
        file->done = end;
        return cause ? file_fail(cause, error) : PQ_AGAIN;
    }
    if (!file->threaded)
        copy_slice(file);
    while (sem_wait(&file->progress) != 0)
        continue;
    if (file->copied <= at)
        return file_fail(file->cause, error);
    draft_hash(draft, record_content(file->queue, &draft->reserved) + draft->filled, end - at);
    draft->filled += end - at;
    file->done = end;
    return PQ_AGAIN;
}

/* Asking before each segment, and not only the last, spares the rest of a run that cannot end. */
static pq_status end_part(pq_file *file, pq_error *error)
{
    uint64_t seq = 0;
    pq_status status = file_check(file->fd, file->status, error);
    if (status == PQ_OK)
        status = file->draft ? pq_commit(stop_copying(file), &seq, error)
                             : cutter_end(file->cutting, error);
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return status;
    file->committed = file->end;
    file->first_seq = file->first_seq ? MIN(file->first_seq, seq) : seq;
    file->seq = MAX(file->seq, seq);
    if (file->cutting && !file->cutting->final)
        return PQ_AGAIN;
    if (file->cutting)
        hashes_copy(&file->info, &file->cutting->input);
    return status;
}

pq_status pq_file_step(pq_file *file, pq_error *error)
{
    bool begun = file->draft || file->committed < file->end;
    pq_status status = !begun                   ? begin_part(file, error)
                       : file->done < file->end ? take_slice(file, error)
                                                : end_part(file, error);
    if (status == PQ_BUSY && begun) /* the lock was given up on, and the draft is gone */
        status = PQ_INTERRUPTED;
    if (status != PQ_AGAIN && status != PQ_BUSY)
        pq_file_abort(file);
    return status;
}

void pq_file_abort(pq_file *file)
{
    pq_abort(stop_copying(file));
    cutter_free(file->cutting);
    hasher_free(file->survey);
    file->cutting = NULL;
    file->survey = NULL;
}
