/* Files products under a directory, in groups: each is written under a temporary name, and a
 * thread then syncs the group, renames it and syncs its folders while the next is being written.
 * A file under its final name is always whole and verified. It knows no queue.
 *
 * In a bucket, what stands for the temporary file is in object_file.h.
 * What cannot have its path is kept aside, and logged: see choose.h.
 * A crash leaves temporary files, which filing the same products again replaces.
 *
 * The simplest use: begin, write and end each product; filer_pace() after each; filer_flush()
 * before resting and at the end. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct filer filer;

/* Called by the filer's thread once a group is durable and in the catalogue, before it can be
 * collected. After a failure or a crash the same files come again. */
struct group;
typedef pq_status filer_recorder(void *context, const uint8_t *archive_id,
                                 const struct group *files, pq_error *error);

/* The strings are borrowed. */
typedef struct filer_options {
    const char *directory; /* never created */
    struct bucket *remote; /* if that is a bucket, which needs a catalogue; borrowed */
    const char *layout;    /* NULL: "%id" */
    const char *manifest;  /* NULL: none */
    /* With this host's name, it keeps temporary names apart. Two filers on this host must never
     * have the same at once, or one would give its final name to the other's unfinished file. */
    const char *owner;
    mode_t mode;               /* 0: each file's own, in folders as closed as its source's */
    const char *catalogue;     /* NULL: one that ends with the filer, and no dot file */
    const char *relay, *queue; /* noted in the catalogue, for those who withdraw receipts */
    uint64_t versions;         /* replaced ones to keep; UINT64_MAX: all */
    bool in_place_only;        /* filer_begin() gives PQ_BUSY for a product that it would reject */
    /* The STORE whose commands are owed, and which keeps markers aside for sets_settle(); or NULL.
     */
    const struct config_line *line;
    bool mirrored, sets_are_whole; /* the second: it keeps none aside */
    filer_recorder *record;        /* may be NULL */
    void *context;
} filer_options;

pq_status filer_open(const filer_options *options, filer **made, pq_error *error);

/* Waits for the committed group, and drops what was not committed. Accepts NULL. */
void filer_close(filer *files);

/* One product at a time. *info need not outlast the call. After a failure of any of the three, that
 * product is dropped, and earlier ones are unharmed. filer_end() gives PQ_DAMAGED if the bytes fail
 * the product's checksum. */
pq_status filer_begin(filer *files, const pq_info *info, pq_error *error);
pq_status filer_write(filer *files, const void *bytes, size_t size, pq_error *error);
pq_status filer_end(filer *files, pq_error *error);

/* The last two, for content that is read from one of the archive's own files. */
pq_status filer_copy(filer *files, const char *path, pq_error *error);

/* All three, for content that has been verified in a file, which is left there. It is linked to if
 * it can be, and otherwise copied. For a bucket, the file is an assembler's. */
pq_status filer_adopt(filer *files, const pq_info *info, const char *path, pq_error *error);

/* Drops the product that was begun, if there is one. */
void filer_abort(filer *files);

/* Commits what has been ended if the thread is free, and waits for it if the group is full. */
pq_status filer_pace(filer *files, pq_error *error);

/* Returns once all that has been ended is durable under its final name. */
pq_status filer_flush(filer *files, pq_error *error);

/* How many of the durable ones went under .rejected/, and how many did not. */
uint64_t filer_rejected(const filer *files);
uint64_t filer_placed(const filer *files);

/* For a caller with a poll() loop, the steps of those two. */

typedef struct filer_counts {
    uint64_t products, bytes, rejected, conflicts, stale, held;
} filer_counts;

/* Whether the group being written must be committed before another product is begun. */
bool filer_is_full(const filer *files);

/* Hands the group being written, which may be empty, to the thread. False, with nothing done,
 * until the last one has been collected. Call it between products. */
bool filer_commit(filer *files);

/* Readable when the committed group can be collected. */
int filer_fd(const filer *files);

/* PQ_OK: the committed group is durable, and *tally (may be NULL) counts it. PQ_AGAIN: not yet, and
 * `wait` is false. PQ_END: none is committed. Any other result: some of that group may be missing,
 * and the group being written has been dropped. */
pq_status filer_collect(filer *files, bool wait, filer_counts *counts, pq_error *error);

/* Removes this owner's temporary files, wherever they are. It reads every folder: call it only
 * when a crash may have left some whose products will not come again, with nothing uncollected.
 * In a bucket it clears away the uploads that nobody has open, and gives false if it could not. */
bool filer_sweep(filer *files);
