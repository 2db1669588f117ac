/* POSIX extended patterns that only answer yes or no. They match bytes, unanchored. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

typedef struct pattern pattern;

enum {
    PATTERN_ANY_CASE = 1,
    /* From a peer: refuse back-references, and what is long or costly to compile. */
    PATTERN_UNTRUSTED = 2,
};

enum {
    PATTERN_UNTRUSTED_BYTES = 1024,
    PATTERN_UNTRUSTED_ATOMS = 1024, /* once counted repeats are written out */
};

/* NULL, "" and ".*" match everything, and give a NULL pattern. */
pq_status pattern_compile(const char *text, unsigned flags, pattern **compiled, pq_error *error);
bool pattern_matches(const pattern *compiled, const char *subject);
void pattern_free(pattern *compiled);
