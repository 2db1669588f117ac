/* A few costly things, lent to many threads in turn. Each is NULL until a borrower has made it. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

enum { POOL_SIZE = 16 };

typedef struct pool {
    pthread_mutex_t lock;
    sem_t free;
    void *idle[POOL_SIZE];
    unsigned count;
} pool;

void pool_start(pool *things);

/* False if none came free in time. Otherwise give it back, even if it is NULL. */
bool pool_take(pool *things, int64_t patience, void **thing);
void pool_give(pool *things, void *thing);
