/* LDM's scour.conf: lines of "DIRECTORY AGE [GLOB]". */
#pragma once

#include "relay/common/findings.h"

#include <stddef.h>
#include <stdint.h>

typedef struct scour_entry {
    unsigned line;
    char *directory, *glob;
    int64_t age;
    bool home; /* written as ~ or ~USER alone */
} scour_entry;

/* Relative directories start at `base`. A line that names an unknown user's home is left out, with
 * a warning. Errors are counted in *found. */
scour_entry *scour_entries_read(const char *path, const char *base, size_t *count, findings *found);
void scour_entries_free(scour_entry *entries, size_t count);

/* Expands ~ and ~USER, and puts `base` before a relative path. NULL: there is no such user. */
char *scour_resolve(const char *directory, const char *base);
