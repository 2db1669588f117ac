/* The holds of subscribers that share a feed, with part=K/N. Two rules let N change, one relay at a
 * time, with nothing lost:
 *
 * - A hold that takes up another part goes back to the hindmost of the parts' holds.
 * - While any part has no hold, one more hold, UNTAKEN_PARTS, stays at that place.
 *
 * So every product is held until a complete set of parts has acknowledged it. */
#pragma once

#include "pq/cursor.h"
#include "relay/config/config.h"

#define UNTAKEN_PARTS "untaken parts"

/* The part that a hold last took; all zeros if none. */
part_taker part_of_hold(const pq_cursor_state *cursor);

/* For part_taker.request, from a subscriber's selection. */
uint64_t part_request_of(const selector *selection);

/* Call it before a held subscriber is served `held`. *moved: it had another part, so it must start
 * at its hold, whatever position it has. */
pq_status part_holds_claim(pq *queue, pq_cursor *cursor, const pq_hold *bounds,
                           const selector *held, bool *moved, pq_error *error);

/* Begins or ends UNTAKEN_PARTS. Its end also ends the holds of parts that have no line any more,
 * since their products are now held for others. PQ_AGAIN: it is in force, so call again soon. */
pq_status part_holds_review(pq *queue, const config *settings, pq_error *error);
