/* Matches the patterns that need no backtracking, which most rules have: only plain alternatives,
 * no repeated groups, and no repeat that could take a byte of what follows it. The result is that
 * of regexec(), whose tables for a thousand patterns do not stay in the processor's cache. */
#pragma once

#include <regex.h>
#include <stdbool.h>

typedef struct straight straight;

/* For a pattern that regcomp() accepted. NULL if it is not of this kind. Release it with free(). */
straight *straight_compile(const char *text);

/* `count` is at most one more than the pattern's groups. */
bool straight_match(const straight *pattern, const char *id, size_t count, regmatch_t *groups);
