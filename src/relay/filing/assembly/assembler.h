/* Turns runs of segments into whole files, for STORE, `get` and rules. Runs may interleave, and
 * their segments may come in any order, or again. Each is kept in a hidden folder until it is
 * whole and its caller has released it, so after a crash the caller need only go on from a
 * position that it saved after assembler_sync(). It knows no queue.
 *
 * A run that is malformed, fails its checksum, stays idle, or is one too many, is dropped as a gap.
 * One that never ends is replaced by the next of the same file. One that ends without its head is
 * given that of the file's earlier content, if the whole then passes its checksum. */
#pragma once

#include <pqrelay/pq.h>

#include <stdbool.h>

typedef struct assembler assembler;

/* Of the strings, only `layout` must outlast assembler_new(). */
typedef struct assembler_options {
    const char *directory; /* never created */
    struct bucket *remote; /* if set, contents go there, and the directory has the rest; borrowed */
    const char *owner;     /* the same after a restart, and never that of two at once */
    bool transient;        /* no run outlasts this assembler, or is taken up from an earlier one */
    const char *layout;    /* by which whole files are filed in the directory; NULL: they are not */
    void (*report_gap)(void *context, const pq_gap *gap);
    bool (*must_stop)(void *context); /* asked during a long check; may be NULL */
    /* Whether the file has come by another way. May be NULL. */
    bool (*is_filed)(void *context, const pq_info *file);
    void *context;
} assembler_options;

assembler *assembler_new(const assembler_options *options);
void assembler_free(assembler *runs); /* accepts NULL */

/* Whether this owner has runs in that directory. */
bool assembler_has_folder(const char *directory, const char *owner);

/* Valid until the assembler's next call. */
typedef struct assembled {
    pq_info info;
    const char *path; /* it may be read and linked to */
} assembled;

/* Takes a verified segment, whose `seq` must rise from one to the next. PQ_OK: it made its file
 * whole, and *whole is checked and synced; the same segment gives it again, until it is released.
 * PQ_AGAIN: there is no more to do for this one. PQ_INTERRUPTED, PQ_SYSTEM: give it again. */
pq_status assembler_take(assembler *runs, const pq_product *product, assembled *whole,
                         pq_error *error);

/* For any product. A later version that comes whole replaces an unfinished run, as a run would. */
void assembler_pass(assembler *runs, const pq_product *product);

/* Whether assembler_sync() would wait for a bucket. */
bool assembler_is_sending(const assembler *runs);

/* Makes all that has been taken durable. After a failure, give all since the last success again. */
pq_status assembler_sync(assembler *runs, pq_error *error);

/* Release what was whole by `seq` once it has been dealt with, and no crash can bring that segment
 * back. The first says whether there is any such. */
bool assembler_can_release(assembler *runs, uint64_t seq);
void assembler_release(assembler *runs, uint64_t seq);

/* All up to `seq` is to be given again, perhaps from the middle of a file. What that leaves
 * unfinished is no loss, and is released. */
void assembler_rewind(assembler *runs, uint64_t seq);

/* Drops the runs that have been idle too long, stuck ones whose files have come by another way, and
 * the folders that other owners have abandoned. Call it with no backlog, which might hold more. */
void assembler_expire(assembler *runs);

typedef struct run_progress {
    const char *id;
    uint64_t bytes, total; /* the second is 0 while unknown */
    double bytes_per_second;
    bool has_hole, is_idle;
} run_progress;

/* The next unfinished run; false if there is none. Start with *place at 0. */
bool assembler_next(assembler *runs, size_t *place, run_progress *progress);
