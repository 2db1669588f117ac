#include "ngas/table.h"

#include "base/bytes.h"
#include "ngas/text.h"

#include <inttypes.h>

bool ngas_table_format(const char *name, table_format *format)
{
    *format = !name ? TABLE_PYTHON : !strcmp(name, "json") ? TABLE_JSON : TABLE_TEXT;
    return !name || ngas_is_among(name, "json list text");
}

const char *ngas_table_type(table_format format)
{
    static const char *const types[] = {[TABLE_PYTHON] = "application/python-list",
                                        [TABLE_JSON] = "application/json",
                                        [TABLE_TEXT] = "text/plain"};
    return types[format];
}

static void write_dashes(const ngas_table *table)
{
    for (const char *const *name = table->names; *name; name++) {
        for (size_t left = strlen(*name); left; left--)
            putc('-', table->out);
        putc(name[1] ? ' ' : '\n', table->out);
    }
}

void ngas_table_begin(ngas_table *table)
{
    if (table->format != TABLE_TEXT) {
        putc('[', table->out);
        return;
    }
    write_dashes(table);
    for (const char *const *name = table->names; *name; name++)
        fprintf(table->out, "%s%c", *name, name[1] ? ' ' : '\n');
    write_dashes(table);
}

void ngas_table_end(ngas_table *table)
{
    if (table->format != TABLE_TEXT)
        putc(']', table->out);
}

static void begin_cell(ngas_table *table)
{
    FILE *out = table->out;
    if (table->format == TABLE_TEXT) {
        if (table->column)
            fprintf(out, "%*s", table->padding + 1, "");
        return;
    }
    if (table->column || table->rows)
        fputs_unlocked(", ", out);
    if (!table->column)
        putc_unlocked(table->format == TABLE_JSON ? '{' : '(', out);
    if (table->format == TABLE_JSON) {
        putc_unlocked('"', out);
        fputs_unlocked(table->names[table->column], out);
        fputs_unlocked("\": ", out);
    }
}

/* The widest cell is not known before the last row, so a column is as wide as its name. */
static void end_cell(ngas_table *table, int width)
{
    table->padding = MAX((int)strlen(table->names[table->column]) - width, 0);
    if (table->names[++table->column])
        return;
    putc_unlocked((char[]){[TABLE_PYTHON] = ')', [TABLE_JSON] = '}', '\n'}[table->format],
                  table->out);
    table->column = 0;
    table->rows++;
}

static void write_escape(const ngas_table *table, uint32_t character)
{
    if (character <= 0xffff)
        fprintf(table->out, "\\u%04" PRIx32, character);
    else if (table->format == TABLE_JSON)
        fprintf(table->out, "\\u%04" PRIx32 "\\u%04" PRIx32, 0xd7c0 + (character >> 10),
                0xdc00 + (character & 0x3ff));
    else
        fprintf(table->out, "\\U%08" PRIx32, character);
}

static void write_quoted(const ngas_table *table, const char *text)
{
    char quote = table->format == TABLE_JSON ? '"' : '\'';
    putc_unlocked(quote, table->out);
    while (*text) {
        if (*text >= ' ' && *text <= '~' && *text != quote && *text != '\\')
            putc_unlocked(*text++, table->out);
        else
            write_escape(table, ngas_next_character(&text));
    }
    putc_unlocked(quote, table->out);
}

static void write_plain(const ngas_table *table, const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            write_escape(table, (uint32_t)*text);
        else
            putc_unlocked(*text, table->out);
}

void ngas_cell_text(ngas_table *table, const char *text)
{
    const char *null = table->format == TABLE_JSON ? "null" : "None";
    begin_cell(table);
    if (text && table->format != TABLE_TEXT)
        write_quoted(table, text);
    else
        write_plain(table, text ? text : null);
    end_cell(table, (int)strlen(text ? text : null));
}

void ngas_cell_number(ngas_table *table, int64_t number)
{
    begin_cell(table);
    end_cell(table, fprintf(table->out, "%" PRId64, number));
}

void ngas_cell_real(ngas_table *table, double number)
{
    begin_cell(table);
    end_cell(table, fprintf(table->out, "%.6f", number));
}
