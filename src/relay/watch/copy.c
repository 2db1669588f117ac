/* Hashing takes longer than copying, so for the largest files a thread copies ahead of it. */
#include "relay/watch/copy.h"

#include "base/bytes.h"
#include "base/thread.h"
#include "pq/from_file.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>

#define SLICE (512 * KIB) /* hashed while it is still in the cache */
#define THREAD_FROM (32 * MIB)

typedef struct copy {
    const pq_draft *draft;
    int fd;
    uint64_t size;
    _Atomic uint64_t copied;
    int cause; /* of the copy's stopping short; 0 at the end of the file */
    atomic_bool abandoned;
    sem_t progress; /* posted for each slice tried */
} copy;

static bool copy_slice(copy *job)
{
    size_t size = MIN(job->size - job->copied, SLICE);
    ssize_t count = pq_draft_copy(job->draft, job->fd, job->copied, size);
    if (count == (ssize_t)size)
        job->copied += size;
    else
        job->cause = count < 0 ? errno : 0;
    sem_post(&job->progress);
    return count == (ssize_t)size;
}

static void *copy_ahead(void *argument)
{
    copy *job = argument;
    while (job->copied < job->size && !job->abandoned && copy_slice(job))
        continue;
    return NULL;
}

pq_status copy_file(worker *self, int fd, pq_draft *draft, uint64_t size)
{
    copy job = {.draft = draft, .fd = fd, .size = size};
    sem_init(&job.progress, 0, 0);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    pthread_t thread;
    bool threaded = size >= THREAD_FROM && thread_start(&thread, copy_ahead, &job, NULL) == PQ_OK;
    pq_status status = PQ_OK;
    for (uint64_t done = 0; done < size && status == PQ_OK; done += SLICE) {
        if (!threaded)
            copy_slice(&job);
        while (sem_wait(&job.progress) != 0)
            continue;
        if (job.copied <= done)
            status = job.cause ? PQ_SYSTEM : PQ_END;
        else if (worker_check(self) == WORKER_STOP)
            status = PQ_INTERRUPTED;
        else
            pq_draft_accept(draft, MIN(size - done, SLICE));
        self->row->busy_since = (uint64_t)clock_steady();
    }
    job.abandoned = true;
    if (threaded)
        pthread_join(thread, NULL);
    sem_destroy(&job.progress);
    errno = job.cause;
    return status;
}
