#include "relay/common/parallel.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#define TICK (100 * MILLISECOND)

typedef struct progress {
    const parallel_job *job;
    _Atomic size_t next;
    sem_t ended;
} progress;

static void *take_steps(void *argument)
{
    progress *run = argument;
    for (size_t index; (index = run->next++) < run->job->count;)
        run->job->step(run->job->context, index);
    sem_post(&run->ended);
    return NULL;
}

static void await_threads(progress *run, size_t count)
{
    for (int64_t next = clock_steady() + TICK; count;) {
        struct timespec until = {next / SECOND, next % SECOND * 1000};
        if (sem_clockwait(&run->ended, CLOCK_MONOTONIC, &until) == 0) {
            count--;
        } else if (errno == ETIMEDOUT) {
            if (run->job->tick)
                run->job->tick(run->job->context);
            next = clock_steady() + TICK;
        }
    }
}

void parallel_run(const parallel_job *job)
{
    progress run = {.job = job};
    sem_init(&run.ended, 0, 0);
    size_t started = 0, wanted = MIN(job->count, job->width);
    pthread_t *threads = must_alloc(wanted + 1, sizeof *threads);
    while (started < wanted && run.next < job->count &&
           thread_start(&threads[started], take_steps, &run, NULL) == PQ_OK)
        started++;
    if (!started)
        take_steps(&run);
    await_threads(&run, started);
    while (started)
        pthread_join(threads[--started], NULL);
    free(threads);
    sem_destroy(&run.ended);
}
