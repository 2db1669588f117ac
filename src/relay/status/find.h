/* What a relay's archives have, from their catalogues. The relay need not be running. */
#pragma once

#include "relay/config/config.h"
#include "relay/records/catalogue.h"

#include <jansson.h>

/* A line of `find`. */
json_t *json_of_row(const char *directory, const catalogue_row *row);

typedef struct find_query {
    const char *feeds, *pattern; /* NULL: any. A pattern that starts with ^ and text is quick */
    int64_t since, until;        /* times of filing */
    bool versions;               /* replaced ones too */
    /* The row lasts for the call. False: stop. */
    bool (*visit)(void *context, const char *directory, const catalogue_row *row);
    void *context;
} find_query;

/* A catalogue that is lost or damaged is a failure, but the others are still searched. */
pq_status find_files(const config *settings, const find_query *query, pq_error *error);
