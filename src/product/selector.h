/* Which products a reader wants: those that meet every clause, or an alternative to it. */
#pragma once

#include "product/part.h"

#include <pqrelay/product.h>

#include <stdbool.h>

typedef struct selector selector;

/* Adds a clause: the feed is in `feeds` (NULL: any), the id matches `wanted` (NULL: any) and does
 * not match `unwanted` (NULL: none). Start from a NULL selector, which selects everything; a
 * failure leaves it as it was. `flags` are those of pattern_compile(), for `wanted`. */
pq_status selector_add(selector **selection, const char *feeds, const char *wanted,
                       const char *unwanted, unsigned flags, pq_error *error);

/* Adds an alternative to the newest clause: a product need meet only one of them. With a NULL
 * selector it is the first clause. The patterns are trusted. */
pq_status selector_widen(selector **selection, const char *feeds, const char *wanted,
                         const char *unwanted, pq_error *error);

/* selector_widen() with a peer's pattern. It is not for a selection that is stored. */
pq_status selector_widen_untrusted(selector **selection, const char *feeds, const char *wanted,
                                   pq_error *error);

/* Narrows a selection, which is not NULL, to one part. No clause may be added afterwards. */
pq_status selector_divide(selector *selection, feed_part share, pq_error *error);
feed_part selector_part(const selector *selection);

/* PQ_OK: it is selected. PQ_AGAIN: it is not. PQ_INVALID: a peer's pattern passed the match limit,
 * which selector_matches() takes as selected. */
pq_status selector_judge(const selector *selection, const pq_info *info);
pq_status selector_judge_undivided(const selector *selection, const pq_info *info);
bool selector_matches(const selector *selection, const pq_info *info);

/* Text that is in every selected id; "" if none is known. */
const char *selector_needs(const selector *selection);
bool selector_is_untrusted(const selector *selection);

/* Whether the gap's feeds may include selected products. */
bool selector_touches(const selector *selection, const pq_gap *gap);

/* The clauses as one string, which selector_parse() reads back. */
const char *selector_text(const selector *selection);
pq_status selector_parse(const char *text, selector **selection, pq_error *error);

/* The end of that string: the clauses after the first and its alternatives. */
const char *selector_text_after_first(const selector *selection);

/* Its very end: the part, or nothing. */
const char *selector_text_of_part(const selector *selection);

void selector_free(selector *selection);
