/* Gives one whole file to an NGAS, once. */
#pragma once

#include "relay/ngas_link/call.h"

typedef struct deliverer {
    ngas_caller *caller;
    const char *target; /* a subscriber's path and query; empty: /QARCHIVE */
    /* The next file may be there already. Set it at the start; a lost reply sets it too. */
    bool is_unsure;
    int64_t lost_at;
} deliverer;

/* Why no NGAS could take a file of this id and size; or NULL. */
const char *deliver_fault(const char *id, uint64_t size);

/* PQ_DUPLICATE: it has it already. PQ_GAP: it will never take it. PQ_INTERRUPTED: the worker is to
 * stop. After any other failure, try again. */
pq_status deliver_file(deliverer *to, const pq_info *info, const call_body *body, pq_error *error);

/* Whether it answers. */
pq_status deliver_ping(deliverer *to, pq_error *error);
