/* Checks an archive's files against its catalogue, oldest check first. The time of each check is
 * saved within a second or so, which is how a later audit takes up where this one was stopped.
 * It runs beside STORE, which it keeps waiting only while it saves. */
#pragma once

#include "relay/config/config.h"

typedef struct audit_job {
    const config *settings;
    const config_line *line; /* a STORE */
    int64_t spare;           /* files that were filed or checked this recently are left out */
    bool quick;              /* by size and time of modification only */
    bool lost;               /* record the missing, however many they are */
    bool forget;             /* drop them from the catalogue instead */
    bool adopt;              /* give rows to the files that have none */
    bool background;         /* looks for no unknown files, and yields the disk and its cache */
    /* Hears of work done, or of none while it rests. False stops the audit. */
    bool (*progress)(void *context, uint64_t bytes, uint64_t files);
    /* Hears of each file that is "missing", "damaged", "forgotten" or "adopted". */
    void (*found)(void *context, const char *what, const char *path);
    void *context;
} audit_job;

#define AUDIT_COUNTS(X)                                                                            \
    X(checked) X(missing) X(damaged) X(unknown) X(unreadable) X(adopted) X(forgotten)

typedef struct audit_counts {
#define X(name) uint64_t name;
    AUDIT_COUNTS(X)
#undef X
} audit_counts;

/* Adds to *counts. What cannot be read is logged, and nothing is concluded about it. Adopting
 * begins a lost or damaged catalogue anew. PQ_BUSY: over a tenth seem missing, so none of them has
 * been recorded. PQ_INTERRUPTED: it was stopped. */
pq_status audit_archive(const audit_job *job, audit_counts *counts, pq_error *error);
