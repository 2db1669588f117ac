/* POSIX extended patterns. They match bytes, unanchored. */
#pragma once

#include <pqrelay/product.h>

#include <regex.h>
#include <stdbool.h>

typedef struct pattern pattern;

enum {
    PATTERN_ANY_CASE = 1,
    /* From a peer: refuse back-references and what is long, and limit each match to some ms. */
    PATTERN_UNTRUSTED = 2,
    PATTERN_CAPTURES = 4, /* for pattern_capture(); not with PATTERN_UNTRUSTED */
};

enum {
    PATTERN_UNTRUSTED_BYTES = 1024,
    PATTERN_UNTRUSTED_ATOMS = 1024, /* once counted repeats are written out */
};

/* Only a peer's pattern is ever undecided: it has passed the limit. */
typedef enum pattern_verdict { PATTERN_NO, PATTERN_YES, PATTERN_UNDECIDED } pattern_verdict;

/* NULL, "" and ".*" match everything, and give a NULL pattern unless captures are wanted. */
pq_status pattern_compile(const char *text, unsigned flags, pattern **compiled, pq_error *error);
void pattern_free(pattern *compiled);

pattern_verdict pattern_judge(const pattern *compiled, const char *subject);

/* Text that is in every subject that matches; "" if none is known, as for a peer's pattern. */
const char *pattern_needs(const pattern *compiled);

/* True if undecided, too. */
bool pattern_matches(const pattern *compiled, const char *subject);

/* As regexec(). `count` is at most one more than the pattern's groups, and 0 without
 * PATTERN_CAPTURES. */
bool pattern_capture(const pattern *compiled, const char *subject, size_t count,
                     regmatch_t *groups);

/* A warning if the pattern seems to take a byte for a character beyond ASCII; or NULL. */
const char *pattern_doubt(const char *text);
