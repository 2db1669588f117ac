/* Tells, in one pass over an id, which of many patterns could match it. It may name a pattern that
 * does not match, but never leaves out one that does. */
#pragma once

#include "relay/rules/match/literals.h"

typedef struct prefilter prefilter;

prefilter *prefilter_new(void);
void prefilter_free(prefilter *filter);

/* Patterns are numbered from 0 as they are added. Seal the filter after the last. */
void prefilter_add(prefilter *filter, const survey *surveyed);
void prefilter_seal(prefilter *filter);

/* The candidates' numbers, rising. They last until the next call. */
size_t prefilter_run(prefilter *filter, const char *id, const uint32_t **candidates);
