/* The result of a QUERY, written a row at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef enum table_format { TABLE_PYTHON, TABLE_JSON, TABLE_TEXT } table_format;

/* Zero it, and set the first three. `out` may be changed between rows. */
typedef struct ngas_table {
    FILE *out;
    table_format format;
    const char *const *names; /* of the columns; ends with NULL */
    uint64_t rows;
    size_t column;
    int padding; /* that the last cell is owed */
} ngas_table;

/* A NULL name is the default. */
bool ngas_table_format(const char *name, table_format *format);
const char *ngas_table_type(table_format format);

void ngas_table_begin(ngas_table *table);
void ngas_table_end(ngas_table *table);

/* A row ends with its last cell. NULL is null. */
void ngas_cell_text(ngas_table *table, const char *text);
void ngas_cell_number(ngas_table *table, int64_t number);
void ngas_cell_real(ngas_table *table, double number);
