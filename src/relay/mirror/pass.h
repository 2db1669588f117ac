/* What the two halves of a pass into one archive share. The first finds what is lacking, and notes
 * it in a temporary file; so memory stays flat, and the second knows how much there is to do. */
#pragma once

#include "relay/mirror/channel.h"
#include "relay/mirror/mirror.h"
#include "relay/mirror/scope.h"

#include <stdio.h>

typedef struct mirror_pass {
    const config *settings; /* NULL for `get` */
    const mirror_job *job;
    mirror_counts *counts;
    channel *link;
    mirror_scope scope;
    catalogue *rows;
    filer *files;
    char *partials; /* how the paths of unfinished large files start; NULL: none are kept */
    FILE *lacking;
    /* The ids that have failed, as rows with nothing else, in a temporary catalogue. */
    catalogue *failures;
} mirror_pass;

pq_status pass_compare(mirror_pass *pass, pq_error *error);
pq_status pass_fetch(mirror_pass *pass, pq_error *error);

/* Between those two: takes off the list what a folder with no catalogue has already. */
pq_status pass_spare_present(mirror_pass *pass, const char *directory, pq_error *error);

/* Reads back what the comparison has noted. False at the end. */
bool pass_next_lacking(mirror_pass *pass, uint8_t description[DESCRIPTION_MAX], pq_info *info);

/* Whether the archive should fetch this file of the peer's. If `mends` is not NULL, it gets the row
 * of a missing or damaged file that has these bytes, for free(); or NULL. Commit `rows` soon. */
bool pass_lacks(mirror_pass *pass, const pq_info *theirs, catalogue_row **mends);

/* Counts and names a file, once. */
void pass_fail(mirror_pass *pass, const char *id, const char *reason);

void pass_tell(const mirror_pass *pass, mirror_event event, const char *id, const char *reason);
void pass_show_progress(const mirror_pass *pass);
