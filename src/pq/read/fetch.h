/* Bringing parts of the file in from disk in the background, for readers that share a loop. Each
 * fetch has a thread, and readers at the same place share one. */
#pragma once

#include <pqrelay/pq.h>

#include <pthread.h>
#include <stdatomic.h>

enum { FETCHES = 8 };

typedef struct page_range {
    uint8_t *from, *to;
} page_range;

typedef struct disk_fetch {
    page_range pages; /* `from` is NULL until it has a thread */
    pthread_t thread;
    _Atomic int64_t ended; /* 0 while it runs */
} disk_fetch;

/* Waits for those under way. Call it before the file is unmapped. */
void fetches_close(pq *queue);
