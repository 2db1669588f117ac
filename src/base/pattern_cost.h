/* Bounds what a pattern can cost regcomp(), whose time and memory are exponential in
 * nested counts, and in the number of ways to match nothing. */
#pragma once

/* Why the pattern is refused, or NULL. Syntax errors are left to regcomp(). `flags` are those of
 * pattern_compile(). */
const char *pattern_objection(const char *text, unsigned flags);
