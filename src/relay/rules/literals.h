/* What can be told from a POSIX extended pattern without running it: above all, the literal text
 * that every matching id contains. Whatever is not understood counts as matching anything. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LITERAL_MAX = 31,
    CLAUSE_MAX = 64,
    LITERAL_START = 0, /* as a literal's first byte: the start of the id */
    SURVEY_DEPTH_MAX = 50,
    SURVEY_ATOMS_MAX = 5000, /* once counted repeats are written out */
};

typedef struct literal {
    uint8_t size;
    uint8_t bytes[LITERAL_MAX];
} literal;

/* Met by an id that contains any one of the choices. */
typedef struct clause {
    unsigned count;
    literal choices[CLAUSE_MAX];
} clause;

typedef struct survey {
    clause *clauses; /* a matching id meets them all */
    size_t count;
    uint64_t blank_groups; /* bit N: group N is likely to capture blanks; 0 is the whole match */
    bool too_complex;      /* past a limit above: regcomp() could exhaust stack or memory */
} survey;

/* Accepts any text, though only a valid pattern's survey means anything. Free `clauses`. */
survey survey_pattern(const char *text);
