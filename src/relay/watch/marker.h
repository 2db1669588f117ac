/* Keeps a marker back until the rest of its folder has been sent, and sends the list of that. */
#pragma once

#include "relay/watch/examine.h"

/* For a file that is otherwise ready. True if it may go now, and then a marker has been given its
 * set's attribute. Otherwise it has been put in a line to wait. */
bool marker_may_go(watch_tree *tree, candidate *ready);
