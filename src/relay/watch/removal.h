/* Clearing up after a watcher: delivered files, and the rows of files that are gone. Each call does
 * a little, and returns when to call it again, by clock_wall(); INT64_MAX if there is no need. */
#pragma once

#include "relay/watch/confirm.h"

/* Removes files that are delivered and safe, whose grace period is over, that are still what the
 * ledger says was sent, and that nobody can be writing. With prune=, so go the folders that this
 * empties. */
int64_t removal_step(watch_tree *tree, confirmer *confirming);

/* Once a day, and after tree_note_unseen(), notes which files are gone, and forgets files that have
 * been gone for a week. Until then a file that comes back gets a higher version than it had. It
 * also judges each row anew, as confirm= may have changed. */
int64_t pruning_step(watch_tree *tree);
