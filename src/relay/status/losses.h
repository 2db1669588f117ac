/* What a relay has lost: its gap log with each loss once, and the readers that are losing now. */
#pragma once

#include "pq/cursor.h"
#include "relay/status/snapshot.h"

/* Joins the entries of look->gaps that tell of one loss, and lists all who met it in `who`. */
void losses_merge_gaps(snapshot *look);

/* Fills look->overruns. `cursors` are the queue's. */
void losses_find_overruns(snapshot *look, const pq_cursor_state *cursors, size_t count);

/* The most products that the gaps logged from `since` on can have covered, where that is known. */
uint64_t losses_total(const snapshot *look, int64_t since, size_t *gaps);
