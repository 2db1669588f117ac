#include "relay/rules/match/table.h"

#include "base/alloc.h"
#include "base/lines.h"
#include "relay/rules/match/prefilter.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct rule_table {
    char *path;
    rule **rules, **matches;
    size_t count, capacity;
    prefilter *filter;
};

/* Joins an entry's lines. */
typedef struct loader {
    rule_table *table;
    rule_review *review;
    void *context;
    findings *found;
    unsigned line; /* where the entry began */
    size_t size;   /* 0: there is none; past RULE_TEXT_MAX: it is too long */
    char text[RULE_TEXT_MAX + 1];
} loader;

static void append(rule_table *table, rule *entry)
{
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->rules = must_resize(table->rules, table->capacity, sizeof(rule *));
    }
    entry->index = table->count;
    table->rules[table->count++] = entry;
    survey surveyed = entry->otherwise ? (survey){0} : survey_pattern(entry->tree);
    prefilter_add(table->filter, &surveyed);
    free(surveyed.clauses);
}

static void end_entry(loader *load)
{
    if (load->size > RULE_TEXT_MAX) {
        found_error(load->found, load->table->path, load->line, "the rule is longer than %d bytes",
                    RULE_TEXT_MAX);
    } else if (load->size) {
        rule *entry = rule_parse(load->text, load->table->path, load->line, load->found);
        if (entry) {
            append(load->table, entry);
            if (load->review)
                load->review(load->context, entry, load->found);
            free(entry->tree);
            entry->tree = NULL;
        }
    }
    load->size = 0;
}

static void take_line(loader *load, const char *line, unsigned number)
{
    const char *text = line + strspn(line, " \t");
    size_t size = strlen(text);
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    if (*text == '#')
        return;
    if (text == line)
        end_entry(load);
    if (!size)
        return;
    if (!load->size)
        load->line = number;
    size_t at = load->size ? load->size + 1 : 0;
    load->size = at + size;
    if (load->size > RULE_TEXT_MAX)
        return;
    if (at)
        load->text[at - 1] = '\t';
    *(char *)mempcpy(load->text + at, text, size) = '\0';
}

rule_table *table_load(const char *path, rule_review *review, void *context, findings *found)
{
    line_reader *lines;
    pq_error error;
    if (lines_open(path, &lines, &error) != PQ_OK) {
        found_error(found, NULL, 0, "%s", error.message);
        return NULL;
    }
    rule_table *table = must_alloc(1, sizeof *table);
    table->path = must_copy(path);
    table->filter = prefilter_new();

    unsigned errors = found->errors;
    loader load = {.table = table, .review = review, .context = context, .found = found};
    findings_begin(found);
    for (const char *line; (line = lines_next(lines));)
        take_line(&load, line, lines_number(lines));
    end_entry(&load);
    findings_end(found);
    lines_close(lines);
    if (found->errors != errors) {
        table_free(table);
        return NULL;
    }
    prefilter_seal(table->filter);
    table->matches = must_alloc(table->count + 1, sizeof(rule *));
    return table;
}

void table_free(rule_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++)
        rule_free(table->rules[i]);
    prefilter_free(table->filter);
    free(table->rules);
    free(table->matches);
    free(table->path);
    free(table);
}

size_t table_size(const rule_table *table)
{
    return table->count;
}

size_t table_match(rule_table *table, const pq_info *info, rule *const **matches)
{
    const uint32_t *candidates;
    size_t count = 0, candidate_count = prefilter_run(table->filter, info->id, &candidates);
    for (size_t i = 0; i < candidate_count; i++) {
        rule *entry = table->rules[candidates[i]];
        if (!feed_set_has(&entry->feeds, info))
            continue;
        if (entry->otherwise ? count == 0 && info->id[0] != '_' : rule_matches(entry, info->id))
            table->matches[count++] = entry;
    }
    *matches = table->matches;
    return count;
}

size_t table_match_begin(rule_table *table, rule *const **matches)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        rule *entry = table->rules[i];
        if (strstr(entry->pattern, BEGIN_ID) && feed_sets_overlap(&entry->feeds, &entry->feeds) &&
            rule_matches(entry, BEGIN_ID))
            table->matches[count++] = entry;
    }
    *matches = table->matches;
    return count;
}
