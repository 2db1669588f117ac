/* Bounds what a pattern can cost regcomp(), whose time and memory are exponential in
 * nested counts, and in the number of ways to match nothing. */
#pragma once

#include "product/pattern/tree.h"

#include <stddef.h>

/* Why the pattern is refused, or NULL. *atoms is its size once counted repeats are written out. */
const char *pattern_objection(const pattern_tree *tree, size_t *atoms);
