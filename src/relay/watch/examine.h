/* Decides whether a pending file is to be sent now, and as which version. */
#pragma once

#include "product/description.h"
#include "relay/watch/tree.h"

typedef enum examine_verdict {
    EXAMINE_LATER,  /* it has been dropped from the pending, or put in another line */
    EXAMINE_FOLDER, /* a folder that could not be read, and now can */
    EXAMINE_SEND,
} examine_verdict;

/* A file that is ready. The ledger has the intent to insert it, not yet committed. */
typedef struct candidate {
    pending_file *file; /* NULL once it has gone in */
    int fd;             /* the caller closes it */
    struct stat status;
    file_attributes attributes;
    int64_t version;
    uint64_t identity;
    ledger_run run; /* what the queue has of this version already */
} candidate;

/* A file that is ready but has to let others go first waits in PENDING_BEHIND. */
examine_verdict examine(watch_tree *tree, pending_file *file, candidate *ready);
