/* A link worker's thread for the receipt store, so that its loop never waits on a disk or a lock.
 * It stores what held sessions bring, answers their questions, and reads what they are to send. */
#pragma once

#include "base/poll_set.h"
#include "relay/link/receipts/receipt_channel.h"
#include "relay/worker/worker.h"
#include "usw/session/session.h"

typedef struct receipt_pump receipt_pump;

/* Close *opened whatever the result. */
pq_status receipt_pump_open(worker *self, receipt_pump **opened, pq_error *error);
void receipt_pump_close(receipt_pump *pump); /* accepts NULL */

typedef struct held_link {
    const char *name; /* the same for each session; our hold's cursor, if we send the products */
    bool sends_products;
    uint64_t capabilities; /* the peer's */
    link_scope scope;      /* must last until the channel is detached */
} held_link;

/* Has a held session exchange receipts, if its peer can. */
receipt_channel *receipt_pump_attach(receipt_pump *pump, const held_link *link,
                                     usw_session *session);

/* The session, if it has not been freed, must have ended. Accepts NULL. */
void receipt_pump_detach(receipt_channel *channel);

/* Takes up the worker's new config. */
void receipt_pump_reload(receipt_pump *pump);

/* Call it at each turn of the loop. It shows a failing store in the worker's
 * row. True: the sessions with channels may have something to send. */
bool receipt_pump_step(receipt_pump *pump);
void receipt_pump_poll_on(receipt_pump *pump, poll_set *polled);
