/* One directive as it is written, cut into words. */
#pragma once

#include "relay/common/findings.h"

#include <stddef.h>

enum { STATEMENT_WORDS = 40 };

typedef struct statement_word {
    char *key; /* of key=value; otherwise NULL */
    char *text;
    unsigned line;
    bool quoted;
} statement_word;

typedef struct statement {
    const char *file, *folder;
    const struct ldm_home *home; /* NULL unless the config is an LDM home's */
    findings *found;
    statement_word words[STATEMENT_WORDS]; /* the first is the keyword */
    size_t count;
    bool broken; /* an error has been reported */
} statement;

/* Adds the words of one line, which it overwrites. */
void statement_add_line(statement *said, char *line, unsigned number);

void statement_clear(statement *said);

/* Report at the line of `word`; NULL means the keyword. */
void statement_error(statement *said, const statement_word *word, const char *format, ...)
    PRINTF_LIKE(3, 4);
void statement_warning(statement *said, const statement_word *word, const char *format, ...)
    PRINTF_LIKE(3, 4);
