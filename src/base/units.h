/* Sizes, durations, rates and times, as users type them and as they are shown. */
#pragma once

#include <pqrelay/product.h>

pq_status parse_count(const char *text, uint64_t *count, pq_error *error);
pq_status parse_size(const char *text, uint64_t *bytes, pq_error *error);       /* 16M, 1.5G */
pq_status parse_duration(const char *text, int64_t *duration, pq_error *error); /* 500ms, 2d, 0 */
pq_status parse_rate(const char *text, uint64_t *bytes_per_second, pq_error *error); /* 500Mbit */

/* A duration, or "forever", which is INT64_MAX. */
pq_status parse_retry(const char *text, int64_t *duration, pq_error *error);

/* ISO 8601 (UTC unless it names an offset), "now", or a duration before `now`. */
pq_status parse_time(const char *text, int64_t now, int64_t *time, pq_error *error);

/* Returned by value, for use within one expression: printf("%s", show_size(n).text). */
typedef struct shown {
    char text[40];
} shown;

shown show_count(uint64_t count);                    /* 1,204 */
shown show_amount(uint64_t count, const char *noun); /* 1 file; 1,204 files */
shown show_size(uint64_t bytes);                     /* 1.5 GiB */
shown show_rate(double bytes_per_second);            /* 120 MB/s */
shown show_duration(int64_t duration);               /* 40 min */
shown show_time(int64_t time);                       /* 2024-03-01T00:10:00Z */
shown show_exact_time(int64_t time);                 /* 2024-03-01T00:10:00.000000Z */
