/* Putting a large file into the queue, a slice at a time: whole, or as a run of segments. What is
 * hashed is the queue's own copy, and the whole, or the last segment, is committed only if the file
 * has not changed. */
#pragma once

#include "product/cutter.h"
#include "product/file_read.h"

#include <pqrelay/pq.h>

#include <semaphore.h>
#include <stdatomic.h>

/* Zero it, and set the members down to `resume`. It must stay where it is until it has ended. */
typedef struct pq_file {
    pq *queue;
    int fd;                    /* its offset may be moved */
    const struct stat *status; /* from before it is read */
    pq_info info;              /* completed as by pq_insert(), for the whole file */
    bool is_hashed;            /* `info` has its hashes already; the copy must pass that checksum */
    bool may_cut;              /* what cannot fit whole is cut, not refused */
    uint64_t split;            /* with that, so is a file larger than this; 0: none */
    bool changes_version;      /* the caller gives changed content a new version */
    uint64_t resume; /* an earlier `committed`: segments up to here are hashed, not inserted */

    uint64_t done;           /* bytes read so far */
    uint64_t committed;      /* bytes in the segments that have been committed, or passed over */
    uint64_t first_seq, seq; /* the lowest and the highest that pq_commit() has given */
    cutter *cutting;         /* set from the first step to the end, if it is being cut */

    /* The rest is its own. */
    hasher *survey; /* of a first reading, if repeats.h calls for one */
    uint64_t surveyed;
    bool compared;
    pq_draft *draft;
    uint64_t start, end; /* the part of the file that is in hand */
    _Atomic uint64_t copied;
    int cause; /* of the copy's stopping short */
    atomic_bool threaded;
    pthread_t thread;
    sem_t progress; /* posted for each slice tried */
} pq_file;

/* False if a file of this size goes whole, whatever its description. */
bool pq_may_cut(const pq *queue, uint64_t size, uint64_t split);

/* PQ_TOO_BIG if a file of this size would evict its own start, and all else, for nobody: the queue
 * has no hold, and no other handle is open. */
pq_status pq_check_readable(pq *queue, uint64_t size, pq_error *error);

/* PQ_AGAIN: call again. PQ_BUSY: there is no room; call again later, or abort. Any other status
 * ends it: that of pq_insert(), or of file_fail(). It waits for room only if the queue was opened
 * to wait. Between steps the handle may be used for other inserts. */
pq_status pq_file_step(pq_file *file, pq_error *error);

/* Ends it, if it has not ended. Segments that were committed stay, as a run that never ends. */
void pq_file_abort(pq_file *file);
