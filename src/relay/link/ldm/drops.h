/* The products that an LDM should have had from us, and did not get. It cannot be told, so they are
 * gaps in this queue's log. Those of one reason and one minute make one gap. */
#pragma once

#include "pq/cursor.h"
#include "usw/session/session.h"

#include <pqrelay/pq.h>

/* Zero it, and set the first group, which is borrowed. */
typedef struct ldm_drops {
    const char *who; /* for the gap log; NULL: they are only counted, and the rest is not needed */
    pq *queue;
    pq_cursor *cursor; /* it is told, so that remove= spares what was lost; may be NULL */
    const char *receiver;
    const char *feeds; /* may be NULL */
    /* The rest belongs to the functions below. */
    struct ldm_drop {
        pq_gap gap;
        int64_t began;
        bool recorded;
    } unfit, refused;
} ldm_drops;

/* `reason` is PQ_GAP_UNFIT or PQ_GAP_REFUSED. The program's log gets the first of each gap, with
 * its cause. `product` is NULL if nobody knows which it was. */
void ldm_drops_add(ldm_drops *self, pq_gap_reason reason, const usw_product *product,
                   const char *cause, usw_figures *figures);

/* Brings the gap log up to date. Call it before a hold lets go of them. */
void ldm_drops_record(ldm_drops *self);
