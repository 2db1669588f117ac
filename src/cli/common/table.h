/* Text in columns, each as wide as its widest cell. */
#pragma once

#include "base/error.h"

#include <stdio.h>

typedef struct table table;

/* Titles and cells are separated by tabs. A title that starts with ">" is set to the right. */
table *table_new(const char *titles);
void table_add(table *rows, const char *format, ...) PRINTF_LIKE(2, 3);

/* An indented line under the last row, outside the columns. */
void table_note(table *rows, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints a blank line and the table, unless it has no rows, and frees it. */
void table_print(table *rows, FILE *out);
