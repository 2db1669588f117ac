/* Sends a source's products to an LDM, once FEEDME, NOTIFYME or HIYA has been agreed. A product is
 * acknowledged to the source when a later NULLPROC has been answered: the LDM has then handled it,
 * which is no proof that it has stored it. */
#pragma once

#include "base/poll_set.h"
#include "relay/link/ldm/connection.h"
#include "relay/link/ldm/screen.h"
#include "usw/session/flow/pacer.h"

/* A product that would fit in an LDM's queue but for its description makes the LDM empty that
 * queue, fail and hang up, each time that it is offered. So do faults that pass. This is the record
 * of such failures, over all connections since the last acknowledgement. Zero it. */
typedef struct ldm_snag {
    uint64_t size; /* of the product last offered */
    int64_t first, last;
} ldm_snag;

/* All of it is borrowed, and must outlive the sender. */
typedef struct ldm_sender_setup {
    ldm_connection *connection;
    usw_source *source;
    ldm_screen screen;
    uint32_t version;
    uint32_t max_hereis; /* a larger product is offered first */
    bool notices;        /* only descriptions go */
    bool turned;         /* the peer made the call, so it needs a moment before it can answer one */
    int64_t timeout;     /* for a peer that neither reads nor answers */
    usw_pacer *pacer;    /* may be NULL */
    ldm_snag *snag;      /* may be NULL, if there will be no other connection */
} ldm_sender_setup;

typedef struct ldm_sender ldm_sender;

ldm_sender *ldm_sender_new(const ldm_sender_setup *setup);
void ldm_sender_free(ldm_sender *self); /* accepts NULL */

void ldm_sender_share_rate(ldm_sender *self, usw_pacer *pacer);

/* Does a bounded amount of work. Any result but PQ_OK is the end: PQ_END if the peer has closed or
 * reset the connection, PQ_NOT_FOUND or PQ_INVALID if it failed, and otherwise the source's. */
pq_status ldm_sender_step(ldm_sender *self, int64_t now, pq_error *error);

/* Step it also when the source has more while it is waiting for that. */
void ldm_sender_poll_on(ldm_sender *self, poll_set *polled);
bool ldm_sender_is_waiting(const ldm_sender *self);

/* `finished`: the source has ended, and all is acknowledged. */
const usw_figures *ldm_sender_figures(const ldm_sender *self);
const pq_position *ldm_sender_acknowledged(const ldm_sender *self);

/* Whether it has logged a gap, or been overrun. A gap that came with the products is neither. */
bool ldm_sender_has_lost(const ldm_sender *self);
