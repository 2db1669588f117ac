/* Hashing takes longer than copying, so for the largest files a thread copies ahead of it. */
#include "pq/from_file.h"

#include "base/thread.h"
#include "pq/write/draft.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define SLICE (512 * KIB) /* hashed while it is still in the cache */
#define THREAD_FROM (32 * MIB)

/* GPFS, ZFS and some FUSE file systems cannot be the source of sendfile(). */
static int copy_by_reading(const pq_file *file, uint64_t at, uint64_t end)
{
    uint8_t bytes[64 * KIB];
    pq_error error;
    for (size_t size; (size = MIN(sizeof bytes, end - at)); at += size)
        if (file_read(file->fd, at, bytes, size, &error) != PQ_OK ||
            record_fill(file->queue, &file->draft->reserved, at, bytes, size, &error) != PQ_OK)
            return error.system_errno ? error.system_errno : EIO;
    return 0;
}

static bool copy_slice(pq_file *file)
{
    const pq *queue = file->queue;
    off_t at = (off_t)file->copied, end = (off_t)MIN(file->copied + SLICE, file->info.size);
    off_t place = record_content(queue, &file->draft->reserved) - queue->map + at;
    if (lseek(queue->fd, place, SEEK_SET) == place)
        while (at < end && sendfile(queue->fd, file->fd, &at, (size_t)(end - at)) > 0)
            continue;
    if (!(file->cause = copy_by_reading(file, (uint64_t)at, (uint64_t)end)))
        file->copied = (uint64_t)end;
    sem_post(&file->progress);
    return !file->cause;
}

static void *copy_ahead(void *argument)
{
    pq_file *file = argument;
    while (file->copied < file->info.size && file->threaded && copy_slice(file))
        continue;
    return NULL;
}

static pq_status start(pq_file *file, pq_error *error)
{
    file->info.size = (uint64_t)file->status->st_size;
    pq_status status = defaults_apply(&file->queue->defaults, &file->info, clock_wall(), error);
    if (status != PQ_OK ||
        (status = pq_reserve(file->queue, &file->info, &file->draft, error)) != PQ_OK)
        return status;
    file->draft->hashed = &file->info;
    sem_init(&file->progress, 0, 0);
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    file->threaded = file->info.size >= THREAD_FROM;
    if (file->threaded && thread_start(&file->thread, copy_ahead, file, NULL) != PQ_OK)
        file->threaded = false;
    return PQ_AGAIN;
}

static pq_draft *stop_copying(pq_file *file)
{
    if (atomic_exchange(&file->threaded, false))
        pthread_join(file->thread, NULL);
    sem_destroy(&file->progress);
    return file->draft;
}

static pq_status take_slice(pq_file *file, pq_error *error)
{
    if (!file->threaded)
        copy_slice(file);
    while (sem_wait(&file->progress) != 0)
        continue;
    if (file->copied <= file->done)
        return file_fail(file->cause, error);
    size_t size = MIN(file->info.size - file->done, SLICE);
    pq_draft *draft = file->draft;
    hasher_add(draft->hashing, record_content(file->queue, &draft->reserved) + file->done, size);
    draft->filled = file->done += size;
    return PQ_AGAIN;
}

pq_status pq_file_step(pq_file *file, pq_error *error)
{
    if (!file->draft)
        return start(file, error);
    pq_status status = file->done < file->info.size ? take_slice(file, error)
                                                    : file_check(file->fd, file->status, error);
    if (status == PQ_OK)
        return pq_commit(stop_copying(file), &file->seq, error);
    if (status != PQ_AGAIN)
        pq_file_abort(file);
    return status;
}

void pq_file_abort(pq_file *file)
{
    pq_abort(stop_copying(file));
}
