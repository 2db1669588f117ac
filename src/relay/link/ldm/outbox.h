/* Calls on their way to an LDM: a buffer of fixed size, written to the socket at a given rate. */
#pragma once

#include "base/poll_set.h"
#include "relay/link/ldm/connection.h"
#include "usw/session/flow/pacer.h"

/* A product of up to LDM_OUTBOX_WHOLE bytes fits in an empty outbox, with its call. */
enum { LDM_OUTBOX_SIZE = 256 * 1024, LDM_OUTBOX_WHOLE = LDM_OUTBOX_SIZE - 2 * LDM_SHORT_HEAD_MAX };

typedef struct ldm_outbox {
    uint8_t *bytes;    /* NULL while it is empty, so that only slow peers cost memory */
    size_t start, end; /* of what has yet to be written; the owner may add to it */
    uint32_t xid;      /* of the last call */
    uint32_t version;
    bool unflushed; /* the last call was no NULLPROC */
    usw_allowance allowance;
} ldm_outbox;

/* `pacer` is borrowed, and may be NULL. */
void ldm_outbox_open(ldm_outbox *outbox, uint32_t version, usw_pacer *pacer);
void ldm_outbox_close(ldm_outbox *outbox);

/* How much content can be added, leaving room for a call before it and padding after. */
size_t ldm_outbox_room(const ldm_outbox *outbox);
uint8_t *ldm_outbox_end(ldm_outbox *outbox); /* where it goes */

/* Adds a call that has no class, up to its content, and returns its xid. There must be room. */
uint32_t ldm_outbox_call(ldm_outbox *outbox, ldm_message call);

/* PQ_OK: it is empty. PQ_AGAIN: the socket or the rate has taken only a part. PQ_END: the peer
 * has closed. */
pq_status ldm_outbox_write(ldm_outbox *outbox, ldm_connection *connection, int64_t now,
                           pq_error *error);

/* Waits for input too. *ready is as for poll_set_add(). */
void ldm_outbox_poll_on(const ldm_outbox *outbox, const ldm_connection *connection, bool *ready,
                        poll_set *polled);
