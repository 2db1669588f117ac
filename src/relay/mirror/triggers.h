/* What calls for a pass ahead of its time. Any process may meet a gap or run an audit, so these are
 * read from the queue and the catalogues. */
#pragma once

#include "relay/worker/worker.h"

typedef struct mirror_triggers {
    int64_t last_gap; /* when it was logged; 0: there has been none */
    /* Changes with the numbers of missing and damaged files, and with the rows of one id. */
    uint64_t archives;
} mirror_triggers;

/* `id` may be empty. */
mirror_triggers mirror_triggers_read(const worker *self, const char *id);
