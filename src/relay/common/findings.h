/* Errors and warnings about a user's files, printed to stderr as "file:line: message", so that one
 * run lists them all. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>

typedef struct findings {
    unsigned errors, warnings;
    bool quiet; /* count only */
    unsigned folding;
    struct remark *first, *last, *last_warning; /* kept back while folding */
} findings;

/* A line of 0 means the whole file; a NULL file, that the message names it. */
void found_error(findings *found, const char *file, unsigned line, const char *format, ...)
    PRINTF_LIKE(4, 5);
void found_warning(findings *found, const char *file, unsigned line, const char *format, ...)
    PRINTF_LIKE(4, 5);
void found_either(findings *found, bool error, const char *file, unsigned line, const char *format,
                  va_list arguments) PRINTF_LIKE(5, 0);

/* What is found between these is printed at the end, with each repeated warning given once, and
 * followed by its other lines. Pairs may nest. */
void findings_begin(findings *found);
void findings_end(findings *found);
