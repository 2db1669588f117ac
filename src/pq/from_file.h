/* Putting a large file into the queue, a slice at a time. What is hashed is the queue's own copy,
 * and it is committed only if the file has not changed. */
#pragma once

#include "product/file_read.h"

#include <pqrelay/pq.h>

#include <semaphore.h>
#include <stdatomic.h>

/* Zero it, and set the first four. It must stay where it is until it has ended. */
typedef struct pq_file {
    pq *queue;
    int fd;
    const struct stat *status; /* from before it is read */
    pq_info info;              /* completed as by pq_insert(); its size is the file's */
    uint64_t done, seq;        /* bytes so far; and what pq_commit() gave */
    /* The rest is its own. */
    pq_draft *draft;
    _Atomic uint64_t copied;
    int cause; /* of the copy's stopping short */
    atomic_bool threaded;
    pthread_t thread;
    sem_t progress; /* posted for each slice tried */
} pq_file;

/* PQ_AGAIN: call again. Any other status ends it: that of pq_insert(), or of file_fail(). It waits
 * for room only if the queue was opened to wait. */
pq_status pq_file_step(pq_file *file, pq_error *error);

/* Ends it early. */
void pq_file_abort(pq_file *file);
