#include "pq/events.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "pq/lock/futex.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct pq_bell {
    pq *queue;
    pq_bell_kind kind;
    int fd;
    pthread_t thread;
    sem_t go;
    bool armed;
    _Atomic uint32_t heard;
    _Atomic bool closing;
};

static bool has_rung(const pq_bell *bell)
{
    return bell->queue->shared->bells[bell->kind] != bell->heard;
}

static void *listen_for_rings(void *argument)
{
    pq_bell *bell = argument;
    while (!bell->closing) {
        if (sem_wait(&bell->go) != 0)
            continue;
        while (!bell->closing && !has_rung(bell))
            bell_sleep(bell->queue, bell->kind, bell->heard, DAY);
        eventfd_write(bell->fd, 1);
    }
    return NULL;
}

pq_status pq_bell_open(pq *queue, pq_bell_kind kind, pq_bell **opened, pq_error *error)
{
    pq_bell *bell = malloc(sizeof *bell);
    if (!bell)
        return error_system(error, "cannot wait for the queue");
    *bell = (pq_bell){.queue = queue, .kind = kind, .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    sem_init(&bell->go, 0, 0);
    pq_status status = bell->fd < 0 ? error_system(error, "cannot wait for the queue")
                                    : thread_start(&bell->thread, listen_for_rings, bell, error);
    if (status != PQ_OK) {
        close(bell->fd);
        free(bell);
        return status;
    }
    *opened = bell;
    return PQ_OK;
}

void pq_bell_close(pq_bell *bell)
{
    if (!bell)
        return;
    bell->closing = true;
    sem_post(&bell->go);
    bell_listen(bell->queue, bell->kind);
    bell_ring(bell->queue, bell->kind);
    pthread_join(bell->thread, NULL);
    sem_destroy(&bell->go);
    close(bell->fd);
    free(bell);
}

int pq_bell_fd(const pq_bell *bell)
{
    return bell->fd;
}

void pq_bell_arm(pq_bell *bell)
{
    eventfd_t count;
    /* If the thread has yet to pass a ring on, that will wake the caller, who then arms again. */
    if (bell->armed && (!has_rung(bell) || eventfd_read(bell->fd, &count) != 0))
        return;
    bell->armed = true;
    bell->heard = bell_listen(bell->queue, bell->kind);
    sem_post(&bell->go);
}
