/* Looks at an archive's files and reads them, at the audit's pace, following no links. */
#pragma once

#include "product/hasher.h"
#include "relay/audit/audit.h"
#include "relay/filing/medium/shelf.h"

#include <sys/stat.h>

typedef struct audit_reader {
    const audit_job *job;
    audit_counts *counts;
    shelf in;
    bool stopped, is_cut_off; /* the second: from a store that does not answer */
    object_status object;     /* in a bucket, the last that was looked at */
    /* The rest belongs to the functions below. */
    hasher *hashing;
    char *buffer;
    char *folder; /* the last one used, which folder_fd has open; or NULL */
    int folder_fd;
    int64_t rested; /* when the last rest ended, or should have */
} audit_reader;

/* Close it even after a failure. */
pq_status audit_reader_open(audit_reader *reader, const audit_job *job, audit_counts *counts,
                            pq_error *error);
void audit_reader_close(audit_reader *reader);

/* Has the next call find its folder afresh, since that may have been moved. */
void audit_reader_forget(audit_reader *reader);

/* Reports work, and rests as long as it calls for. False once the audit is to stop. */
bool audit_pace(audit_reader *reader, uint64_t bytes, uint64_t files);

/* These give 0 or an errno: ENOENT for anything but a regular file, and ECANCELED if stopped. The
 * first never rests. The second sets size, digest and checksum, by info->digest_kind. */
int audit_stat(audit_reader *reader, const char *path, struct stat *file);
int audit_read(audit_reader *reader, const char *path, struct stat *file, pq_info *info);

/* Logs and counts it; or stops the audit, if nothing in the store can be read. */
void audit_note_unreadable(audit_reader *reader, const char *path, int cause);
