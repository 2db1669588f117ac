#include "pq/events.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "pq/lock/futex.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct pq_events {
    pq *queue;
    pq_event_kind kind;
    int fd;
    pthread_t thread;
    sem_t go;
    bool armed;
    _Atomic uint32_t heard;
    _Atomic bool closing;
};

static bool has_rung(const pq_events *waiter)
{
    return *event_word(waiter->queue, waiter->kind) != waiter->heard;
}

static void *forward_events(void *argument)
{
    pq_events *waiter = argument;
    while (!waiter->closing) {
        if (sem_wait(&waiter->go) != 0)
            continue;
        while (!waiter->closing && !has_rung(waiter))
            event_wait(waiter->queue, waiter->kind, waiter->heard, DAY);
        eventfd_write(waiter->fd, 1);
    }
    return NULL;
}

pq_status pq_events_open(pq *queue, pq_event_kind kind, pq_events **opened, pq_error *error)
{
    pq_events *waiter = malloc(sizeof *waiter);
    if (!waiter)
        return error_system(error, "cannot wait for the queue");
    *waiter =
        (pq_events){.queue = queue, .kind = kind, .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    sem_init(&waiter->go, 0, 0);
    pq_status status = waiter->fd < 0
                           ? error_system(error, "cannot wait for the queue")
                           : thread_start(&waiter->thread, forward_events, waiter, error);
    if (status != PQ_OK) {
        close(waiter->fd);
        free(waiter);
        return status;
    }
    *opened = waiter;
    return PQ_OK;
}

void pq_events_close(pq_events *waiter)
{
    if (!waiter)
        return;
    waiter->closing = true;
    sem_post(&waiter->go);
    event_subscribe(waiter->queue, waiter->kind);
    event_signal(waiter->queue, waiter->kind);
    pthread_join(waiter->thread, NULL);
    sem_destroy(&waiter->go);
    close(waiter->fd);
    free(waiter);
}

int pq_events_fd(const pq_events *waiter)
{
    return waiter->fd;
}

void pq_events_arm(pq_events *waiter)
{
    eventfd_t count;
    /* If the thread has yet to pass a ring on, that will wake the caller, who then arms again. */
    if (waiter->armed && (!has_rung(waiter) || eventfd_read(waiter->fd, &count) != 0))
        return;
    waiter->armed = true;
    waiter->heard = event_subscribe(waiter->queue, waiter->kind);
    sem_post(&waiter->go);
}

void pq_events_signal(const pq *queue, pq_event_kind kind)
{
    event_signal(queue, kind);
}
