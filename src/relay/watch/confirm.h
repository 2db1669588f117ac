/* Learns which files are safe: notes receipts and their withdrawals in the ledger, and asks again
 * about files that stay unconfirmed. */
#pragma once

#include "relay/watch/tree.h"

typedef struct confirmer confirmer;

pq_status confirm_open(watch_tree *tree, confirmer **opened, pq_error *error);
void confirm_close(confirmer *work); /* accepts NULL */

/* Readable when there may be news; -1 while it would not be looked at yet. */
int confirm_fd(const confirmer *work);

/* Does a little, and returns when to call it again, by clock_steady(). `rung`: the descriptor was
 * readable. The queue has synced up to `durable`. */
int64_t confirm_step(confirmer *work, bool rung, uint64_t durable);

/* Reads on. True if the ledger now has all that the store has, so that no withdrawal is unseen. */
bool confirm_catch_up(confirmer *work);

/* Tells `status` how many files are not yet safe, and which have waited longest. */
void confirm_publish(confirmer *work);
