/* The JSON forms that commands and the HTTP worker share. Each call returns a new reference. */
#pragma once

#include "pq/cursor.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"

#include <jansson.h>

/* Any bytes as a string. Text that is not UTF-8 is escaped as text_escape() does. */
json_t *json_of_text(const char *text);
json_t *json_of_text_or_null(const char *text); /* null if it is empty */

json_t *json_of_count(uint64_t count);
json_t *json_of_time(int64_t time);        /* ISO 8601; null for 0 */
json_t *json_of_seconds(int64_t duration); /* null if negative */

json_t *json_of_product(const pq_product *product); /* a line of `list` */
json_t *json_of_gap(const pq_gap_entry *entry);     /* a line of `gaps` */
json_t *json_of_cursor(const pq_cursor_state *cursor);
json_t *json_of_stats(const pq_stats *stats); /* `stat`, less cursors and feeds */

/* One line, for the caller to free or on stdout. These drop the reference. */
char *json_to_text(json_t *value);
void json_print_line(json_t *value);
