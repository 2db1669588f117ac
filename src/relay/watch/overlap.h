/* The other WATCH lines whose directories have, or lie in, this line's. A file that they take too
 * must not be removed before they are done with it. */
#pragma once

#include "relay/watch/tree.h"

/* Call before asking. It resolves the directories once for each configuration, since another
 * line's disk may hang. */
void overlaps_update(watch_tree *tree);
void overlaps_free(watch_tree *tree);

/* Whether one of them has yet to send this file, or to have it confirmed as it asks. */
bool overlaps_need(const watch_tree *tree, const ledger_row *file);
