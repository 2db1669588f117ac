/* Losses in this queue: describing them as gaps, burying products, and the gap log. */
#pragma once

#include "pq/file/slot.h"

/* What a reader at `position`, which is behind marks->evicted, has missed. */
pq_gap loss_by_eviction(const pq *queue, const pq_position *position);

/* Adds a buried entry to a gap that starts as zeros. Then call gap_identify(). Needs no lock. */
void loss_add(pq_gap *gap, const slot *entry, pq_gap_reason reason);

/* Leaves a tombstone in the entry's place. Follow the last of them with order_recount(). */
void loss_bury(pq *queue, slot *entry, pq_gap_reason reason);

/* Takes the lock, and buries the entry, if it is still there, as damaged. */
void loss_bury_damaged(pq *queue, const slot *copy);

/* Replaces an earlier entry with the same id and `who`. */
void loss_log(pq *queue, const pq_gap *gap, const char *who);
