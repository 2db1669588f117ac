#include "pq/sync/flusher.h"

#include "base/error.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct flusher {
    int file, event;
    bool instant;
    pthread_t thread;
    sem_t go;
    _Atomic bool busy, closing;
    _Atomic int result;
};

static void flush(flusher *disk)
{
    disk->result = fdatasync(disk->file) == 0 ? 0 : errno;
    disk->busy = false;
    eventfd_write(disk->event, 1);
}

static void *serve(void *argument)
{
    flusher *disk = argument;
    while (!disk->closing)
        if (sem_wait(&disk->go) == 0 && !disk->closing)
            flush(disk);
    return NULL;
}

pq_status flusher_open(int file, bool instant, flusher **opened, pq_error *error)
{
    flusher *disk = malloc(sizeof *disk);
    if (!disk)
        return error_system(error, "cannot sync in the background");
    *disk = (flusher){
        .file = file, .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .instant = instant};
    sem_init(&disk->go, 0, 0);
    pq_status status = disk->event < 0 ? error_system(error, "cannot sync in the background")
                       : instant       ? PQ_OK
                                       : thread_start(&disk->thread, serve, disk, error);
    if (status != PQ_OK) {
        close(disk->event);
        free(disk);
        return status;
    }
    *opened = disk;
    return PQ_OK;
}

void flusher_close(flusher *disk)
{
    disk->closing = true;
    sem_post(&disk->go);
    if (!disk->instant)
        pthread_join(disk->thread, NULL);
    sem_destroy(&disk->go);
    close(disk->event);
    free(disk);
}

int flusher_fd(const flusher *disk)
{
    return disk->event;
}

void flusher_start(flusher *disk)
{
    disk->busy = true;
    if (disk->instant)
        flush(disk);
    else
        sem_post(&disk->go);
}

bool flusher_collect(flusher *disk)
{
    eventfd_t count;
    eventfd_read(disk->event, &count);
    return !disk->busy;
}

void flusher_await(flusher *disk)
{
    while (!flusher_collect(disk))
        poll(&(struct pollfd){.fd = disk->event, .events = POLLIN}, 1, -1);
    eventfd_write(disk->event, 1);
}

int flusher_result(const flusher *disk)
{
    return disk->result;
}
