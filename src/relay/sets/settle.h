/* Files the markers that a STORE has kept aside, once their members are in its catalogue. Any
 * thread or process may do so, with a filer of its own. After a crash it is simply done again. */
#pragma once

#include "relay/filing/filer.h"
#include "relay/sets/members.h"

typedef struct sets_report {
    uint64_t waiting;
    char shortfall[SHORTFALL_SIZE]; /* of the first that waits, as "cause; remedy" */
    char mirrored[PQ_ID_MAX + 1];   /* the id of one that came by mirror and waits, or "" */
} sets_report;

/* `options` are the STORE's. `mirror_is_whole`: a mirror has just fetched all that its peer has,
 * which vouches for the markers that came by mirror. */
pq_status sets_settle(const filer_options *options, bool mirror_is_whole, sets_report *report,
                      pq_error *error);
