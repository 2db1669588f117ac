/* Keeps the ledger in step with the tree, where no event does. */
#pragma once

#include "relay/watch/tree.h"

/* Once a day, and after tree_note_unseen(), notes which files are gone, and forgets files that have
 * been gone for a week. Until then a file that comes back gets a higher version than it had. It
 * also judges each row anew, as confirm= may have changed. It does a little, and returns when to
 * call it again, by clock_wall(). */
int64_t pruning_step(watch_tree *tree);
