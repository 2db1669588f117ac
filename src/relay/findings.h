/* Errors and warnings about a user's files, printed to stderr as "file:line: message" as they are
 * found, so that one run lists them all. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

typedef struct findings {
    unsigned errors, warnings;
    bool quiet; /* count only */
} findings;

/* A line of 0 means the whole file; a NULL file, that the message names it. */
void found_error(findings *found, const char *file, unsigned line, const char *format, ...)
    PRINTF_LIKE(4, 5);
void found_warning(findings *found, const char *file, unsigned line, const char *format, ...)
    PRINTF_LIKE(4, 5);
