/* Tells `status` which files are not going, and why. */
#pragma once

#include "relay/watch/tree.h"

/* It looks at every file that is unfinished, so call it only now and then. */
void waiting_publish(watch_tree *tree);
