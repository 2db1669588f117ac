/* The problems that a diagnosis has found so far, and the means to word one. */
#pragma once

#include "base/units.h"
#include "relay/status/snapshot.h"

#include <jansson.h>

typedef struct problems {
    const snapshot *look;
    json_t *faults, *warnings;
} problems;

/* Whatever keeps a file from its archive until a person acts is a fault. */
typedef enum level { WARNING, FAULT } level;

/* Takes `remedy`. */
void report(problems *found, level how, const char *code, const char *subject, char *remedy,
            const char *format, ...) PRINTF_LIKE(6, 7);

shown since(const problems *found, int64_t time);

typedef struct cause {
    char text[ROW_ERROR_SIZE];
} cause;

/* An error reads "cause", or "cause; remedy". A remedy has no ": ". */
cause cause_of(const char *error);

/* The error's own remedy, or else a general one. The caller frees it. */
char *remedy_of(const char *error, const char *general);
