/* What `mirror` and `get --archive` show: progress, the files that are named, and the counts. */
#pragma once

#include "cli/common/command.h"
#include "cli/common/progress.h"
#include "relay/mirror/mirror.h"

typedef struct mirroring {
    mirror_job job; /* the caller sets peer, wanted and dry_run */
    mirror_counts counts;
    progress bar;
    bool json;
} mirroring;

void mirroring_start(mirroring *self, const cli_args *args);

/* Returns the exit status. */
int mirroring_finish(mirroring *self, pq_status status, const pq_error *error);
