/* LDM's registry.xml: values by path, such as /queue/size. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct registry_value {
    char *path, *text;
} registry_value;

/* All zero, it is empty. */
typedef struct registry {
    registry_value *values; /* in the file's order */
    size_t count;
} registry;

/* PQ_NOT_FOUND: there is no such file. After a failure *into is empty. */
pq_status registry_read(const char *file, registry *into, pq_error *error);
void registry_clear(registry *values);

/* Without the white space around it; NULL if there is none. */
const char *registry_find(const registry *values, const char *path);
