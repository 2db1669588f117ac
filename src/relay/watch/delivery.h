/* Follows queued files until the holds have passed them, and notes which were proven delivered:
 * some hold that selects the product has acknowledged it, and none has lost it or still waits. */
#pragma once

#include "relay/watch/tree.h"

/* The holds as they stand. Only products up to `durable` are judged. */
typedef struct delivery delivery;

pq_status delivery_open(watch_tree *tree, uint64_t durable, delivery **opened, pq_error *error);
void delivery_close(delivery *look); /* accepts NULL */

/* True if the row was queued and the holds have passed it: it is changed, for the caller to put. */
bool delivery_settle(const delivery *look, ledger_row *row);

/* Looks at products up to `durable`. PQ_AGAIN: there is more to do at once. PQ_END: nothing is
 * waiting for a hold. PQ_OK: look again in a while. */
pq_status delivery_step(watch_tree *tree, uint64_t durable, pq_error *error);
