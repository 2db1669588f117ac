/* One of several shares of a feed, by a hash of the id. doc/cluster.md defines the hash. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PARTS_MOST = 256 };

/* `number` counts from 1. All zeros is the whole, undivided. */
typedef struct feed_part {
    unsigned number, of;
} feed_part;

pq_status part_make(uint64_t number, uint64_t of, feed_part *made, pq_error *error);
pq_status part_parse(const char *text, feed_part *made, pq_error *error); /* "2/4" */

bool part_has(feed_part share, const char *id);

/* Who takes a part. Those with one `request` and the same number of parts share a feed. */
typedef struct part_taker {
    feed_part share;
    uint64_t request;
} part_taker;

/* What nobody takes of the feed of takers[which], as "part 3/4" or "parts 1/4, 3/4"; for free().
 * NULL if all is taken, or an earlier taker shares that feed. */
char *parts_untaken(const part_taker *takers, size_t count, size_t which);
