/* Words, numbers, dates and names, as NGAS and its clients write them. */
#pragma once

#include "base/units.h"

#include <stdbool.h>
#include <stdio.h>

/* `words` are separated by blanks. */
bool ngas_is_among(const char *word, const char *words);

bool ngas_parse_integer(const char *text, int64_t *number);

shown ngas_date(int64_t time); /* 2026-01-02T03:04:05.678, in UTC */

/* Takes one character. A byte that is not UTF-8 is taken for Latin-1, as NGAS sends it. */
uint32_t ngas_next_character(const char **text);

/* A copy in UTF-8, for free(). */
char *ngas_to_utf8(const char *text);

bool ngas_is_printable_ascii(const char *text);

typedef struct ngas_name {
    char text[224];
} ngas_name;

/* The end of an id, with nothing that a header or a client's file system would misread. */
ngas_name ngas_download_name(const char *id);

/* The same, but no two ids have one stored name at an NGAS, where they would overwrite each other.
 */
ngas_name ngas_upload_name(const char *id);
