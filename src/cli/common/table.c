#include "cli/common/table.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>

enum { COLUMNS = 16 };

/* The lines are kept as one text, in which a note starts with a tab. */
struct table {
    FILE *lines;
    char *text;
    size_t size, count;
    bool right[COLUMNS];
};

table *table_new(const char *titles)
{
    table *rows = must_alloc(1, sizeof *rows);
    rows->lines = must_open_text(&rows->text, &rows->size);
    for (size_t column = 0; *titles; titles++) {
        column += *titles == '\t' && column < COLUMNS - 1;
        if (*titles == '>')
            rows->right[column] = true;
        else
            fputc(*titles, rows->lines);
    }
    return rows;
}

static void add_line(table *rows, const char *start, const char *format, va_list arguments)
{
    fputs(start, rows->lines);
    vfprintf(rows->lines, format, arguments);
    rows->count++;
}

void table_add(table *rows, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(rows, "\n", format, arguments);
    va_end(arguments);
}

void table_note(table *rows, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(rows, "\n\t", format, arguments);
    va_end(arguments);
}

static int characters_in(const char *cell)
{
    int count = 0;
    for (; *cell; cell++)
        count += (*cell & 0xC0) != 0x80;
    return count;
}

/* Widens the columns to fit the line, and prints it if there is somewhere to. */
static void lay_out(const table *rows, char *line, int widths[COLUMNS], FILE *out)
{
    if (*line == '\t') {
        if (out)
            fprintf(out, "    %s\n", line + 1);
        return;
    }
    for (int column = 0; line && column < COLUMNS; column++) {
        const char *cell = strsep(&line, "\t");
        widths[column] = MAX(widths[column], characters_in(cell));
        int room = widths[column] - characters_in(cell), before = rows->right[column] ? room : 0;
        if (out)
            fprintf(out, "%*s%s%*s", before, "", cell, line ? room - before + 2 : 0, "");
    }
    if (out)
        fputc('\n', out);
}

static void pass_over(const table *rows, int widths[COLUMNS], FILE *out)
{
    char *copy = must_copy(rows->text);
    for (char *rest = copy; rest;)
        lay_out(rows, strsep(&rest, "\n"), widths, out);
    free(copy);
}

void table_print(table *rows, FILE *out)
{
    fclose(rows->lines);
    if (rows->count) {
        int widths[COLUMNS] = {0};
        fputc('\n', out);
        pass_over(rows, widths, NULL);
        pass_over(rows, widths, out);
    }
    free(rows->text);
    free(rows);
}
