/* Reads a text file that a person wrote, line by line. A UTF-8 byte order mark is dropped, and so
 * are line ends (LF or CRLF). Other bytes pass unchanged. Limits: 64 KiB a line, 16 MiB a file. */
#pragma once

#include <pqrelay/product.h>

typedef struct line_reader line_reader;

/* PQ_INVALID, with the cause, for a file that is not text (UTF-16 included) or is past a limit.
 * Messages start with the path. */
pq_status lines_open(const char *path, line_reader **reader, pq_error *error);

/* The next line, which the caller may change and which lives as long as the reader; or NULL. */
char *lines_next(line_reader *reader);

/* Of the line last returned, from 1. */
unsigned lines_number(const line_reader *reader);

void lines_close(line_reader *reader);
