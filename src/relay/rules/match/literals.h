/* The literal text that every id which matches a pattern contains. */
#pragma once

#include "product/pattern/tree.h"

#include <stddef.h>

enum {
    LITERAL_MAX = 31,
    CLAUSE_MAX = 64,
    LITERAL_START = 0, /* as a literal's first byte: the start of the id */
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
    size_t count, capacity;
} survey;

/* The caller frees `clauses`. */
survey survey_pattern(const pattern_tree *tree);
