/* How far a relay's watchers, links and archives have come in the large files that they have in
 * hand. */
#pragma once

#include "relay/worker/counters.h"

#include <jansson.h>

/* A new array of {id, stage, by, bytes, total, bytes_per_second, seconds_left, idle, has_hole}, in
 * the order in which a file passes the stages. */
json_t *large_files_of(const counter_entry *entries, size_t count);

/* One of those in words, without its id. The caller frees it. */
char *large_file_words(const json_t *file);
