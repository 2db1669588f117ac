/* remove=: deleting what has been delivered. */
#pragma once

#include "relay/watch/confirm.h"

/* Removes files that are delivered and safe, whose grace period is over, that are still what the
 * ledger says was sent, and that nobody can be writing. With prune=, so go the folders that this
 * empties. It does a little, and returns when to call it again, by clock_wall(); INT64_MAX if there
 * is no need. */
int64_t removal_step(watch_tree *tree, confirmer *confirming);
