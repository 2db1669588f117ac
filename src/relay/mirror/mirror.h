/* One pass of a mirror: compares this relay's archives with a peer's files, and files what they
 * lack. It needs no queue, and may run beside STORE. doc/mirror.md has the rules. */
#pragma once

#include "relay/client/client.h"
#include "relay/filing/filer.h"

typedef struct mirror_counts {
    uint64_t wanted, wanted_bytes; /* what the comparisons so far have found lacking */
    uint64_t fetched, bytes;       /* verified, and handed to the filer */
    uint64_t received;             /* bytes, with those of the file under way */
    uint64_t mended;               /* of the fetched, those that were missing or damaged here */
    uint64_t failed;               /* files that this pass could not make good */
} mirror_counts;

typedef enum mirror_event { MIRROR_WANTED, MIRROR_MENDED, MIRROR_FAILED } mirror_event;

typedef struct mirror_job {
    client_target peer;
    fetch_selection wanted; /* its times are those of filing there; `follow` is ignored */
    bool dry_run;           /* only compare */
    /* These may be NULL. The first is called whenever the counts may have changed. In the second,
     * `reason` is NULL unless the file has failed; MIRROR_WANTED comes only in a dry run. */
    void (*progress)(void *context, const mirror_counts *counts);
    void (*found)(void *context, mirror_event event, const char *id, const char *reason);
    void *context;
} mirror_job;

/* Takes each STORE in turn, and adds to *counts. It blocks, waits for any other pass in the same
 * archive, and heeds peer.stopped. A session that breaks is taken up again, for as long as
 * peer.timeout. PQ_OK: all that was fetched is durable, though some files may have failed. Errors
 * are as in client.h. While it runs it may change the umask, as STORE does. */
pq_status mirror_run(const config *settings, const mirror_job *job, mirror_counts *counts,
                     pq_error *error);

/* The same into a folder with no catalogue, whose files are read to compare them. `place` has the
 * options of `files`. */
pq_status mirror_get(filer *files, const filer_options *place, const mirror_job *job,
                     mirror_counts *counts, pq_error *error);
