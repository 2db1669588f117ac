/* What the filer's own files share. filer.c keeps the groups moving; filer_create.c finds a product
 * its temporary place; filer_write.c fills that from memory, and filer_copy.c from another file. */
#pragma once

#include "base/checksum.h"
#include "product/hasher.h"
#include "relay/filing/archive.h"
#include "relay/filing/filer.h"
#include "relay/filing/medium/direct_io.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/* The product being written. */
typedef struct current {
    group_file *file; /* NULL: none; otherwise the first unused one of the group */
    bool is_direct, is_sparse, has_mtime, has_mode;
    struct timespec mtime;
    mode_t mode;
    int64_t group_depth, others_depth; /* as in product/privacy.h */
    uint64_t written, started;         /* the second: bytes that the disk has been told of */
} current;

struct filer {
    filer_options options;
    char prefix[24];           /* of its temporary names */
    uint64_t rejected, placed; /* in the groups collected so far */
    bool has_missed;           /* a direct upload could not have its path, so the next are staged */
    archive *place;
    checksum *sum;
    hasher *hashing; /* for the manifest, where the product's digest is no SHA-256 */
    current now;
    direct uncached;
    group groups[2], *writing, *committed;

    pthread_t thread;
    bool has_thread;
    sem_t work;
    int done_fd;
    _Atomic pq_status outcome; /* of the committed group; PQ_AGAIN while the thread has it */
    pq_error failure;
};

static inline bool filer_needs_sha256(const filer *files)
{
    return files->options.manifest && files->now.file->info.digest_kind != PQ_SHA256;
}

/* Gives the current file its path, and a temporary file or an object. `run`, if not NULL: the
 * content is in a bucket already, as that run's. */
pq_status filer_create(filer *files, const char *run, pq_error *error);

/* filer_begin(), with that `run`. */
pq_status filer_begin_run(filer *files, const pq_info *info, const char *run, pq_error *error);

/* Ends a file whose content is in place and checked. */
pq_status filer_add_to_group(filer *files, pq_error *error);

/* Aborts the current file, and returns `status`. */
pq_status filer_drop(filer *files, pq_status status);
