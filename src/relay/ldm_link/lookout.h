/* Finds out whether an LDM's queue has overtaken a link, which the link's own stream never shows.
 * That queue drops its oldest first. So if it still has the product with which a backlog began, the
 * witness, it has dropped nothing since. A second connection asks for notices from there. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/ldm/receiver.h"

typedef struct ldm_lookout {
    ldm_witness witness; /* for the receiver's setup */
    /* The rest belongs to the functions below. */
    client_target peer;
    ldm_class class;
    int64_t brief; /* a backlog that lasts no longer is not asked about */
    int64_t since; /* when the link last was caught up, or the witness changed */
    bool slow;     /* it has been behind, or stalled, for longer than `brief` */

    ldm_place doubted; /* an earlier witness, until it is found or is a gap; else its count is 0 */
    bool overtaken;    /* it is gone, and the receiver has yet to take the gap */
    int64_t ask_at;
    unsigned flushes;
    ldm_connection connection;
    ldm_message message;
} ldm_lookout;

/* `class` is what the link asks for. */
void ldm_lookout_open(ldm_lookout *self, const client_target *peer, const ldm_class *class);
void ldm_lookout_close(ldm_lookout *self);

/* For each new connection of the link, which starts after `place`. */
void ldm_lookout_begin(ldm_lookout *self, const ldm_place *place);

/* After each step of the receiver, which is given any gap. It may block for a few seconds, and
 * fails only with PQ_INTERRUPTED. */
pq_status ldm_lookout_step(ldm_lookout *self, ldm_receiver *receiver, pq_error *error);
void ldm_lookout_poll_on(const ldm_lookout *self, poll_set *polled);
