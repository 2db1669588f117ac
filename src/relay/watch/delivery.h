/* Follows queued files until the holds have passed them, and notes which were proven delivered:
 * some hold that selects the product has acknowledged it, and none has lost it or still waits. */
#pragma once

#include "relay/watch/tree.h"

/* Looks at products up to `durable`. PQ_AGAIN: there is more to do at once. PQ_END: nothing is
 * waiting for a hold. PQ_OK: look again in a while. */
pq_status delivery_step(watch_tree *tree, uint64_t durable, pq_error *error);
