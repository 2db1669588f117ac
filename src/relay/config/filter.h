/* Which paths a WATCH line takes: its match= and ignore=, on the path below its directory. */
#pragma once

#include "product/pattern.h"
#include "relay/config/config.h"

typedef struct filter {
    pattern *match, *ignore;
    const char *marker; /* borrowed; NULL: none */
    enum { IGNORE_USUAL, IGNORE_NONE, IGNORE_MATCHING } ignoring;
} filter;

pq_status filter_compile(const config_watch *options, filter *made, pq_error *error);
void filter_free(filter *paths);

/* Whether marker= may be this. */
bool filter_can_mark(const char *name);
bool filter_is_marker(const filter *paths, const char *file);

/* A marker is taken whatever its name, unless its folder is ignored. */
bool filter_takes(const filter *paths, const char *file);

/* Whether it is no fault that this file or folder cannot be read. */
bool filter_excuses(const filter *paths, const char *path);

/* False if nothing below this folder can be taken. */
bool filter_enters(const filter *paths, const char *folder);
