/* A Bloom filter of the runs of six bytes in many ids, in any ASCII case. It tells which ids need
 * not be read in a search for some text. The catalogue stores it: doc/records.md has the format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct id_summary {
    uint8_t bits[4000]; /* it fills one of SQLite's pages */
} id_summary;

void id_summary_add(id_summary *summary, const char *id);

/* False only if no id that was added has this text in it. */
bool id_summary_may_have(const id_summary *summary, const char *text);
