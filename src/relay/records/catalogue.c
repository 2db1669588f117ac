#include "relay/records/catalogue.h"

#include "base/alloc.h"
#include "product/description.h"
#include "relay/records/catalogue_schema.h"

#include <stdlib.h>

const char *catalogue_state_name(catalogue_state state)
{
    static const char *const names[] = {"ok",       "replaced", "conflict", "rejected",
                                        "rejected", "missing",  "damaged"};
    return names[state];
}

catalogue_row catalogue_row_blank(const char *path)
{
    return (catalogue_row){.path = path,
                           .info = {.id = path, .feed = "", .origin = "", .attributes = ""}};
}

catalogue_row *catalogue_row_copy(const catalogue_row *row)
{
    catalogue_row *copy =
        must_alloc(1, sizeof *copy + strlen(row->path) + 1 + description_size(&row->info));
    *copy = *row;
    char *path = (char *)(copy + 1), *description = stpcpy(path, row->path) + 1;
    copy->path = path;
    description_decode(description, description_encode(&row->info, description), &copy->info);
    return copy;
}

bool catalogue_list_add(void *context, const catalogue_row *row)
{
    catalogue_list *list = context;
    list->rows =
        (catalogue_row **)must_resize((void *)list->rows, list->count + 1, sizeof(catalogue_row *));
    list->rows[list->count++] = catalogue_row_copy(row);
    return list->count != list->most;
}

void catalogue_list_clear(catalogue_list *list)
{
    while (list->count)
        free(list->rows[--list->count]);
    free((void *)list->rows);
    list->rows = NULL;
}

bool catalogue_same_file(const pq_info *a, const pq_info *b)
{
    size_t length, other_length;
    const char *identity = attribute_text(a, "file", &length);
    const char *other = attribute_text(b, "file", &other_length);
    return *a->origin && !strcmp(a->id, b->id) && !strcmp(a->origin, b->origin) &&
           !strcmp(a->feed, b->feed) && a->feed_mask == b->feed_mask && length == other_length &&
           (!length || !memcmp(identity, other, length));
}

/* It only narrows a search. */
static int64_t file_number(const pq_info *info)
{
    size_t length;
    const char *identity = attribute_text(info, "file", &length);
    return (int32_t)number_for(info->origin, length ? (int64_t)checksum_of(identity, length) : 0);
}

bool catalogue_visit(catalogue *files, sqlite3_stmt *rows, catalogue_visitor *visit, void *context)
{
    bool more = true;
    while (more && database_step(files->file, rows)) {
        catalogue_row row = {.key = sqlite3_column_int64(rows, 0),
                             .path = (const char *)sqlite3_column_text(rows, 1),
                             .mtime = sqlite3_column_int64(rows, 3),
                             .filed = sqlite3_column_int64(rows, 4),
                             .checked = sqlite3_column_int64(rows, 5),
                             .state = (catalogue_state)sqlite3_column_int(rows, 6),
                             .shared = sqlite3_column_int(rows, 7)};
        const void *description = sqlite3_column_blob(rows, 2);
        if (!row.path || row.state > CATALOGUE_DAMAGED ||
            !description_decode(description, (size_t)sqlite3_column_bytes(rows, 2), &row.info))
            database_fail_as_damaged(files->file);
        else
            more = visit(context, &row);
    }
    sqlite3_reset(rows);
    return more;
}

static bool copy_first(void *context, const catalogue_row *row)
{
    *(catalogue_row **)context = catalogue_row_copy(row);
    return false;
}

catalogue_row *catalogue_at(catalogue *files, const char *path)
{
    catalogue_row *row = NULL;
    catalogue_visit(files, database_read(files->file, AT, "t", path), copy_first, (void *)&row);
    return row;
}

void catalogue_with_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context)
{
    catalogue_visit(files, database_read(files->file, WITH_ID, "t", id), visit, context);
}

void catalogue_with_prefix(catalogue *files, const char *prefix, catalogue_visitor *visit,
                           void *context)
{
    char end[PQ_ID_MAX + 2] = ""; /* above every id that has the prefix */
    memset(end, 0xff, PQ_ID_MAX + 1);
    memcpy(end, prefix, strnlen(prefix, PQ_ID_MAX));
    catalogue_visit(files, database_read(files->file, WITH_PREFIX, "tt", prefix, end), visit,
                    context);
}

void catalogue_from_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context)
{
    catalogue_visit(files, database_read(files->file, FROM_ID, "t", id), visit, context);
}

typedef struct same_file {
    const pq_info *info;
    catalogue_visitor *visit;
    void *context;
} same_file;

static bool visit_if_same(void *context, const catalogue_row *row)
{
    const same_file *as = context;
    return !catalogue_same_file(as->info, &row->info) || as->visit(as->context, row);
}

void catalogue_versions(catalogue *files, const pq_info *info, bool replaced,
                        catalogue_visitor *visit, void *context)
{
    catalogue_visit(
        files,
        database_read(files->file, VERSIONS, "tnn", info->id, file_number(info), (int64_t)replaced),
        visit_if_same, &(same_file){info, visit, context});
}

void catalogue_by_check(catalogue *files, int64_t checked, int64_t key, catalogue_visitor *visit,
                        void *context)
{
    catalogue_visit(files, database_read(files->file, BY_CHECK, "nn", checked, key), visit,
                    context);
}

void catalogue_in_state(catalogue *files, catalogue_state state, int64_t key,
                        catalogue_visitor *visit, void *context)
{
    catalogue_visit(files, database_read(files->file, IN_STATE, "nn", (int64_t)state, key), visit,
                    context);
}

uint64_t catalogue_count(catalogue *files, catalogue_state state, int64_t since)
{
    return (uint64_t)database_number(
        files->file, database_read(files->file, COUNT, "nn", (int64_t)state, since), 0);
}

uint64_t catalogue_tally(catalogue *files, catalogue_state state)
{
    return (uint64_t)database_number(files->file,
                                     database_read(files->file, TALLY, "n", (int64_t)state), 0);
}

/* False if the path has a row. REPLACE would fire no trigger for that, and would copy each page
 * that it changes. */
static bool insert(catalogue *files, const catalogue_row *row)
{
    char description[DESCRIPTION_MAX];
    return database_change(files->file, PUT, "ttnbnnnnn", row->path, row->info.id,
                           file_number(&row->info), description,
                           description_encode(&row->info, description), row->mtime, row->filed,
                           row->checked, (int64_t)row->state, (int64_t)row->shared);
}

void catalogue_put(catalogue *files, const catalogue_row *row)
{
    if (!insert(files, row)) {
        database_change(files->file, VACATE, "t", row->path);
        insert(files, row);
    }
    catalogue_summarise_before(files, database_last_key(files->file));
}

bool catalogue_update(catalogue *files, const catalogue_row *row)
{
    return database_change(files->file, UPDATE, "nnn", row->key, (int64_t)row->state, row->checked);
}

bool catalogue_note_check(catalogue *files, const catalogue_row *row)
{
    return database_change(files->file, NOTE_CHECK, "nn", row->key, row->checked);
}

bool catalogue_remove(catalogue *files, const catalogue_row *row)
{
    return database_change(files->file, REMOVE, "n", row->key);
}
