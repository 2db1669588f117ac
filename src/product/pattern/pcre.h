/* A pattern in PCRE2's syntax, with POSIX's meaning. */
#pragma once

#include "product/pattern/tree.h"

#include <stddef.h>

/* Whether PCRE2's first match has the groups of POSIX's longest. So it is in most rules: no group
 * is repeated, alternatives are plain, and no repeat could take a byte of what follows it. */
bool pattern_captures_alike(const pattern_tree *tree);

/* For a tree with no back-reference; to be compiled anchored, and with PCRE2_DOTALL. If it
 * `captures`, group N becomes N + 1. The caller frees it. NULL: there is no memory. */
char *pattern_to_pcre(const pattern_tree *tree, bool captures, size_t match_limit);
