/* What a relay accepts from a peer: the products that any one of several clauses selects. As text,
 * which travels in a WELCOME, each clause is a line of feeds and a line with a pattern. */
#pragma once

#include "product/selector.h"

enum { GRANT_CLAUSES = 64 };

/* All zeros grants nothing. */
typedef struct grant {
    unsigned count;
    selector *clauses[GRANT_CLAUSES];
} grant;

/* *text is NULL or from malloc(). `pattern` may be NULL. */
void grant_append(char **text, const char *feeds, const char *pattern);

/* `flags` are those of pattern_compile(). Close *granted whatever the result. */
pq_status grant_parse(const char *text, unsigned flags, grant *granted, pq_error *error);
bool grant_admits(const grant *granted, const pq_info *info);
void grant_close(grant *granted);
