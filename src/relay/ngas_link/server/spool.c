#include "relay/ngas_link/server/spool.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/thread.h"
#include "product/file_read.h"
#include "product/hasher.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK (128 * KIB)

typedef enum spool_state { SPOOL_FILLING, SPOOL_WHOLE, SPOOL_DROPPED } spool_state;

struct upload_spool {
    int fd;
    _Atomic uint64_t size;
    _Atomic spool_state state;
    sem_t news;
    pthread_t thread;
    bool has_thread;
    hasher *hashing; /* these two are the thread's */
    pq_error failure;
};

static void *hash_behind(void *argument)
{
    upload_spool *spool = argument;
    char bytes[BLOCK];
    for (uint64_t done = 0;;) {
        spool_state state = spool->state; /* before the size, which is then final */
        size_t step = MIN(spool->size - done, BLOCK);
        if (state == SPOOL_DROPPED || (state == SPOOL_WHOLE && !step))
            return NULL;
        if (!step)
            sem_wait(&spool->news);
        else if (file_read(spool->fd, done, bytes, step, &spool->failure) == PQ_OK)
            hasher_add(spool->hashing, bytes, step);
        else
            return NULL;
        done += step;
    }
}

pq_status upload_spool_open(const char *folder, upload_spool **opened, pq_error *error)
{
    upload_spool *spool = must_alloc(1, sizeof *spool);
    sem_init(&spool->news, 0, 0);
    pq_status status = (spool->fd = io_nameless_file(folder)) >= 0
                           ? hasher_new(&spool->hashing, error)
                           : error_system(error, "cannot keep an upload in %s", folder);
    if (status == PQ_OK && (status = hasher_start(spool->hashing, &(pq_info){0}, error)) == PQ_OK)
        status = thread_start(&spool->thread, hash_behind, spool, error);
    spool->has_thread = status == PQ_OK;
    if (status == PQ_OK)
        *opened = spool;
    else
        upload_spool_close(spool);
    return status;
}

static void end_thread(upload_spool *spool, spool_state state)
{
    spool->state = state;
    sem_post(&spool->news);
    if (spool->has_thread)
        pthread_join(spool->thread, NULL);
    spool->has_thread = false;
}

void upload_spool_close(upload_spool *spool)
{
    if (!spool)
        return;
    end_thread(spool, SPOOL_DROPPED);
    close_quietly(spool->fd);
    hasher_free(spool->hashing);
    sem_destroy(&spool->news);
    free(spool);
}

int upload_spool_fd(const upload_spool *spool)
{
    return spool->fd;
}

pq_status upload_spool_add(upload_spool *spool, const void *bytes, size_t size, pq_error *error)
{
    if (!pwrite_all(spool->fd, bytes, size, spool->size))
        return error_system(error, "cannot keep an upload until it is whole");
    spool->size += size;
    sem_post(&spool->news);
    return PQ_OK;
}

pq_status upload_spool_finish(upload_spool *spool, pq_info *info, pq_error *error)
{
    end_thread(spool, SPOOL_WHOLE);
    if (spool->failure.status != PQ_OK)
        return (*error = spool->failure).status;
    return hasher_finish(spool->hashing, info, error);
}
