/* Copies one product's content into the outbox, a piece at a time, and verifies it on the way. The
 * last piece of a damaged product never leaves: an LDM verifies nothing, but discards what is
 * unfinished. */
#pragma once

#include "base/checksum.h"
#include "relay/link/ldm/outbox.h"
#include "usw/session/session.h"

/* Zero it but for `sum`, which the owner frees. */
typedef struct ldm_transfer {
    checksum *sum;
    uint64_t done; /* bytes of a product that is unfinished; else 0 */
    /* The rest belongs to the functions below. */
    bool in_blocks;
    uint64_t record_end;
} ldm_transfer;

/* `in_blocks`: it has been offered, so it goes by BLKDATA. */
void ldm_transfer_begin(ldm_transfer *self, bool in_blocks);

/* Adds as much of the source's product as there is room for. *info describes it to the LDM.
 * PQ_DAMAGED: it failed its checksum, and this piece was taken back. */
pq_status ldm_transfer_put(ldm_transfer *self, usw_source *source, const pq_info *info,
                           ldm_outbox *outbox, usw_figures *figures, pq_error *error);
