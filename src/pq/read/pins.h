/* What readers have pinned, and the zombies: entries evicted while pinned, whose room comes back
 * once they are not. */
#pragma once

#include "pq/file/slot.h"

/* Notes the pins for this turn, and frees the zombies that none covers. */
void pins_survey(pq *queue);

/* As of the survey. */
bool pins_cover(const pq *queue, uint64_t seq);

void pins_add_zombie(pq *queue, slot *entry);

/* Tells each reader that pins anything up to `seq` that an insert waits for it. Returns the pid of
 * one of them, or 0. */
int pins_complain(pq *queue, uint64_t seq);
