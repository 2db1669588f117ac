/* A report's figures for a time-series database. doc/operations.md lists them. */
#pragma once

#include <jansson.h>

typedef enum metrics_format {
    METRICS_PROMETHEUS, /* the text exposition format */
    METRICS_OPENTSDB,   /* "put" lines, with the same names, and a relay= tag */
} metrics_format;

/* The caller frees the text. */
char *metrics_of(const json_t *report, metrics_format format);
