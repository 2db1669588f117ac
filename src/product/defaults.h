/* Completing the description of a product that enters the network here. Needs no lock. */
#pragma once

#include "product/feed.h"

typedef struct product_defaults {
    char host[PQ_ORIGIN_MAX + 1];
    char feed_text[PQ_FEED_MAX + 1]; /* the last feed given, as parsing is slow */
    feed_name feed;
} product_defaults;

/* Fills in all defaults, and checks the result. *info may then point into *defaults, until the next
 * call; a dotted feed that needs no change still points to the caller's text. */
pq_status defaults_apply(product_defaults *defaults, pq_info *info, int64_t now, pq_error *error);
