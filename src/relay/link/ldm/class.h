/* LDM's classes, in terms of selections. */
#pragma once

#include "ldm/message.h"
#include "product/feed.h"
#include "product/selector.h"

/* An LDM ends a feed when the same address asks for it again by the same pattern. So that a command
 * never cuts off a relay beside it, it adds a branch of its own that matches nothing. */
#define LDM_OWN_BRANCH "%08x^|"

bool ldm_pattern_is_a_commands(const char *wanted);

/* An expression for these of LDM's feeds; with `dotted`, for all dotted feeds too. */
feed_text ldm_feeds_text(uint32_t mask, bool dotted);

/* Narrows *selection to what some spec of a peer's class has, whatever its time. Dotted feeds
 * count as `ldm_feed`, which may be 0. */
pq_status ldm_class_select(const ldm_class *class, uint32_t ldm_feed, selector **selection,
                           pq_error *error);
