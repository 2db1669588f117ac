#include "relay/ngas_link/server/pool.h"

#include "base/clock.h"

#include <time.h>

void pool_start(pool *things)
{
    *things = (pool){.lock = PTHREAD_MUTEX_INITIALIZER, .count = POOL_SIZE};
    sem_init(&things->free, 0, POOL_SIZE);
}

/* The last one back goes first, so few are ever made. */
bool pool_take(pool *things, int64_t patience, void **thing)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += patience / SECOND;
    if (sem_clockwait(&things->free, CLOCK_MONOTONIC, &until) != 0)
        return false;
    pthread_mutex_lock(&things->lock);
    *thing = things->idle[--things->count];
    pthread_mutex_unlock(&things->lock);
    return true;
}

void pool_give(pool *things, void *thing)
{
    pthread_mutex_lock(&things->lock);
    things->idle[things->count++] = thing;
    pthread_mutex_unlock(&things->lock);
    sem_post(&things->free);
}
