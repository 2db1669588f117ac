#include "relay/status/find.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "product/hasher.h"
#include "product/pattern/tree.h"
#include "product/selector.h"
#include "relay/filing/dot_file.h"
#include "relay/status/json.h"

#include <stdlib.h>
#include <string.h>

enum { SORTED_MOST = 20000 };

typedef struct search {
    const find_query *query;
    selector *selection;
    char prefix[PQ_ID_MAX + 1], text[PQ_ID_MAX + 1]; /* every match starts with, and has */
    catalogue_list found;
    const char *directory;
    bool stopped;
} search;

static void put_name(json_t *object, const char *key, const char *hex_key, const char *name)
{
    json_object_set_new(object, key, json_of_text(name));
    if (text_is_utf8(name))
        return;
    char *hex = must_alloc(2 * strlen(name) + 1, 1);
    json_object_set_new(object, hex_key, json_string(hex_encode(hex, name, strlen(name))));
    free(hex);
}

json_t *json_of_row(const char *directory, const catalogue_row *row)
{
    const pq_info *info = &row->info;
    char digest[2 * PQ_DIGEST_MAX + 1], *path = must_format("%s/%s", directory, row->path);
    hex_encode(digest, info->digest, digest_size(info));
    json_t *object = json_object();
    put_name(object, "id", "id_hex", info->id);
    json_object_update_new(object,
                           json_pack("{s:o, s:o, s:I, s:o, s:o, s:s, s:s}", "feed",
                                     json_of_text(*info->origin ? feed_show(info).text : ""),
                                     "origin", json_of_text(info->origin), "version",
                                     (json_int_t)info->version, "size", json_of_count(info->size),
                                     "digest", json_sprintf("%s:%s", digest_name(info), digest),
                                     "filed", show_exact_time(row->filed).text, "state",
                                     catalogue_state_name(row->state)));
    put_name(object, "path", "path_hex", path);
    free(path);
    return object;
}

static void study_pattern(search *job)
{
    const char *text = job->query->pattern;
    pattern_tree *tree = text ? pattern_parse(text, false, &(const char *){NULL}) : NULL;
    if (!tree)
        return;
    pattern_prefix(tree, job->prefix, sizeof job->prefix);
    pattern_longest_text(tree, job->text, sizeof job->text);
    free(tree);
}

static bool is_selected(const search *job, const catalogue_row *row)
{
    const find_query *query = job->query;
    return row->filed >= query->since && row->filed <= query->until &&
           (query->versions || row->state != CATALOGUE_REPLACED) &&
           selector_matches(job->selection, &row->info);
}

static bool visit_if_selected(void *context, const catalogue_row *row)
{
    search *job = context;
    if (is_selected(job, row))
        job->stopped = !job->query->visit(job->query->context, job->directory, row);
    return !job->stopped;
}

static bool keep_if_selected(void *context, const catalogue_row *row)
{
    search *job = context;
    return !is_selected(job, row) || catalogue_list_add(&job->found, row);
}

static int compare_rows(const void *first, const void *second)
{
    const catalogue_row *a = *(catalogue_row *const *)first, *b = *(catalogue_row *const *)second;
    int order = strcmp(a->info.id, b->info.id);
    return order ? order : (a->key > b->key) - (a->key < b->key);
}

/* False, with none visited, if there are too many to sort here. */
static bool visit_by_text(search *job, catalogue *rows)
{
    catalogue_list *found = &job->found;
    found->most = SORTED_MOST;
    catalogue_search(rows, job->text, keep_if_selected, job);
    size_t count = found->count;
    if (count && count < SORTED_MOST) {
        qsort((void *)found->rows, count, sizeof(catalogue_row *), compare_rows);
        for (size_t i = 0; i < count && visit_if_selected(job, found->rows[i]); i++)
            continue;
    }
    catalogue_list_clear(found);
    return count < SORTED_MOST;
}

static pq_status search_archive(search *job, const char *path, pq_error *error)
{
    catalogue *rows = NULL;
    pq_error failure;
    pq_status status = catalogue_open(path, DATABASE_EXISTING, &rows, &failure);
    bool lost = false;
    if (status == PQ_OK) {
        if (job->query->since && !*job->prefix)
            catalogue_by_check(rows, job->query->since, 0, visit_if_selected, job);
        else if (*job->prefix || !*job->text || !visit_by_text(job, rows))
            catalogue_with_prefix(rows, job->prefix, visit_if_selected, job);
        lost = catalogue_number(rows, CATALOGUE_LOST);
        status = catalogue_commit(rows, &failure);
    } else if (status == PQ_NOT_FOUND) {
        lost = dot_file_has_listed(job->directory, path);
        status = PQ_OK;
    }
    catalogue_close(rows);
    if (lost)
        return error_set(error, PQ_NOT_FOUND,
                         "the catalogue of %s was lost, so earlier files are not listed; pqrelay "
                         "audit --adopt rebuilds it",
                         job->directory);
    return status == PQ_OK ? PQ_OK : error_set(error, status, "%s", failure.message);
}

pq_status find_files(const config *settings, const find_query *query, pq_error *error)
{
    search job = {.query = query};
    pq_status outcome =
        query->feeds || query->pattern
            ? selector_add(&job.selection, query->feeds, query->pattern, NULL, 0, error)
            : PQ_OK;
    if (outcome != PQ_OK)
        return outcome;
    study_pattern(&job);
    for (size_t i = 0; i < settings->line_count && !job.stopped; i++) {
        if (!config_is_archive(settings, &settings->lines[i]))
            continue;
        job.directory = settings->lines[i].store.directory;
        char *path = catalogue_path(settings->queue, job.directory);
        pq_status status = search_archive(&job, path, error);
        outcome = status == PQ_OK ? outcome : status;
        free(path);
    }
    selector_free(job.selection);
    return outcome;
}
