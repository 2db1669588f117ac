#include "relay/status/where/internal.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "pq/reader.h"
#include "product/selector.h"
#include "relay/common/path.h"
#include "relay/records/catalogue.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"
#include "relay/status/large_files.h"

#include <stdlib.h>

/* A new array, or NULL if there is none. The counters have only the start of a long id. */
static json_t *progress_of(const inquiry *asked, const char *id)
{
    json_t *steps = NULL;
    for (size_t i = 0; i < json_array_size(asked->large_files); i++) {
        json_t *step = json_array_get(asked->large_files, i);
        if (!strncmp(field_text(step, "id"), id, ROW_NAME_SIZE - 1))
            json_array_append(steps = steps ? steps : json_array(), step);
    }
    return steps;
}

void where_tell(inquiry *asked, const char *id, const char *state, char *reason,
                const confirmations *kept)
{
    json_t *archives = json_array();
    for (size_t i = 0; kept && i < kept->count; i++)
        if (!kept->of[i].own)
            json_array_append_new(archives,
                                  json_pack("{s:o, s:o}", "name", json_of_text(kept->of[i].relay),
                                            "filed", json_of_time(kept->of[i].filed)));
    json_t *line =
        json_pack("{s:o, s:s, s:o, s:o}", "id", json_of_text(id), "state", state, "reason",
                  reason ? json_of_text(reason) : json_null(), "archives", archives);
    json_t *progress = progress_of(asked, id);
    if (progress)
        json_object_set_new(line, "progress", progress);
    free(reason);
    asked->told++;
    if (asked->stopped)
        json_decref(line);
    else
        asked->stopped = !asked->visit(asked->context, line);
}

static bool selects(const pq_cursor_state *cursor, const pq_info *info)
{
    selector *selection = NULL;
    bool may = cursor->proven_after == UINT64_MAX ||
               selector_parse(cursor->selection, &selection, NULL) != PQ_OK ||
               selector_matches(selection, info);
    selector_free(selection);
    return may;
}

char *where_held(const inquiry *asked, const pq_info *info, uint64_t seq)
{
    const pq_cursor_state *named = NULL;
    for (const pq_cursor_state *one = asked->cursors; one < asked->cursors + asked->cursor_count;
         one++)
        if (one->hold.held && one->position.seq < seq && (!named || named->open) &&
            selects(one, info))
            named = one;
    if (!named)
        return NULL;
    return must_format("at %s: it is held for %s, which %s", asked->settings->name, named->name,
                       named->open ? "has yet to take it" : "is away");
}

/* What this relay has heard of the content that last had an id. */
typedef struct heard {
    int64_t time;
    uint8_t signature[PQ_SIGNATURE_SIZE], digest[PQ_DIGEST_MAX];
    confirmations kept;
} heard;

/* Questions and reasons are given again, so only a question's `time` dates its content. */
static bool note_latest(void *context, const receipt *entry)
{
    heard *file = context;
    int64_t time = entry->kind == RECEIPT_REASON ? 1 : MAX(entry->time, 1);
    if (time > file->time) {
        file->time = time;
        memcpy(file->signature, entry->signature, PQ_SIGNATURE_SIZE);
        memcpy(file->digest, entry->digest, PQ_DIGEST_MAX);
    }
    return true;
}

static bool note_receipt(void *context, const receipt *entry)
{
    heard *file = context;
    if (entry->kind == RECEIPT_FILED && !memcmp(file->digest, entry->digest, PQ_DIGEST_MAX))
        confirmations_add(&file->kept, &(config_confirm){0}, entry, false);
    return true;
}

static void tell_heard(inquiry *asked, const char *id)
{
    heard file = {0};
    receipts_find(asked->store, id, note_latest, &file);
    receipts_find(asked->store, id, note_receipt, &file);
    receipt_verdict verdict = receipts_reason(asked->store, id, file.signature);
    if (file.kept.count)
        where_tell(asked, id, "safe", NULL, &file.kept);
    else if (verdict.reason)
        where_tell(asked, id,
                   strcmp(verdict.relay, asked->settings->name) != 0 ? "sent"
                   : verdict.reason > REASON_NOT_ARRIVED && verdict.reason <= REASON_UNSELECTED
                       ? "queued"
                       : "unknown",
                   must_format("at %s: %s", verdict.relay, verdict.text), NULL);
}

typedef struct archive_search {
    inquiry *asked;
    receipt own; /* this archive's word on any file */
} archive_search;

static bool tell_row(void *context, const catalogue_row *row)
{
    archive_search *search = context;
    inquiry *asked = search->asked;
    if (row->state == CATALOGUE_REPLACED || row->state == CATALOGUE_CONFLICT)
        return true;
    heard file = {0};
    memcpy(file.digest, row->info.digest, PQ_DIGEST_MAX);
    receipts_find(asked->store, row->info.id, note_receipt, &file);
    confirmations_drop(&file.kept, search->own.archive);
    search->own.time = row->filed;
    if (row->state == CATALOGUE_OK)
        confirmations_add(&file.kept, &(config_confirm){0}, &search->own, false);
    where_tell(asked, row->info.id, file.kept.count ? "safe" : "sent",
               row->state == CATALOGUE_OK ? NULL
                                          : must_format("at %s: it is %s", asked->settings->name,
                                                        catalogue_state_name(row->state)),
               &file.kept);
    return !asked->stopped;
}

static void tell_filed(inquiry *asked, const config_line *line, const char *given, const char *id)
{
    char *path = catalogue_path(asked->settings->queue, line->store.directory);
    catalogue *files = NULL;
    pq_error error;
    if (catalogue_open(path, DATABASE_EXISTING, &files, &error) != PQ_OK &&
        error.status != PQ_NOT_FOUND)
        asked->failure = error;
    free(path);
    if (!files)
        return;
    archive_search search = {asked, {.relay = asked->settings->name}};
    char *archive = catalogue_text(files, CATALOGUE_ARCHIVE),
         *inside = path_inside(line->store.directory, given);
    hex_decode(search.own.archive, RECEIPT_ARCHIVE_SIZE, archive ? archive : "");
    catalogue_row *row = inside ? catalogue_at(files, inside) : NULL;
    id = inside ? inside : id;
    char *prefix = must_format("%s%s", id, *id ? "/" : "");
    if (row)
        tell_row(&search, row);
    else
        catalogue_with_id(files, id, tell_row, &search);
    if (inside || *id)
        catalogue_with_prefix(files, prefix, tell_row, &search);
    catalogue_commit(files, &asked->failure);
    catalogue_close(files);
    free(prefix);
    free(row);
    free(inside);
    free(archive);
}

typedef bool id_test(const char *id, const char *text);

static bool is_at_or_below(const char *id, const char *folder)
{
    return path_below(folder, id);
}

static bool has_text(const char *id, const char *text)
{
    return strcasestr(id, text);
}

/* True only the first time. An id may be any bytes. */
static bool is_new(json_t *seen, const char *id)
{
    return !json_object_get(seen, id) && json_object_set_new_nocheck(seen, id, json_null()) == 0;
}

static void tell_product(inquiry *asked, const char *id, const char *held)
{
    size_t before = asked->told;
    tell_heard(asked, id);
    if (asked->told == before)
        where_tell(
            asked, id, "queued",
            must_copy(held ? held : "no hold here waits for it, and no archive has confirmed it"),
            NULL);
}

/* The queue has no index of ids, so this comes last. A run's latest segment speaks for it.
 * With `seen`, each id is told once. */
static void tell_queued(inquiry *asked, id_test *wanted, const char *text, json_t *seen)
{
    pq_reader *reader = NULL;
    pq_product product;
    pq_gap gap;
    json_t *runs = json_object(), *hold;
    pq_status status = pq_reader_new(asked->queue, NULL, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS,
                                     &reader, &asked->failure);
    while ((status == PQ_OK || status == PQ_GAP) && !asked->stopped) {
        if ((status = pq_read(reader, &product, &gap, NULL)) != PQ_OK ||
            !wanted(product.info.id, text) || (seen && !is_new(seen, product.info.id)))
            continue;
        char *held = where_held(asked, &product.info, product.seq);
        if (pq_segment_of(&product.info, NULL))
            json_object_set_new_nocheck(runs, product.info.id,
                                        held ? json_of_text(held) : json_null());
        else
            tell_product(asked, product.info.id, held);
        free(held);
    }
    pq_reader_close(reader);
    const char *id;
    json_object_foreach(runs, id, hold) tell_product(asked, id, json_string_value(hold));
    json_decref(runs);
}

/* Its segments may all have left the queue. */
static void tell_begun(inquiry *asked, const char *id)
{
    json_t *progress = progress_of(asked, id);
    if (progress)
        where_tell(asked, id, "queued", must_copy("it is a large file, and on its way"), NULL);
    json_decref(progress);
}

static json_t *read_large_files(const config *settings)
{
    counters *table;
    size_t count;
    if (counters_open(settings->queue, &table, NULL) != PQ_OK)
        return NULL;
    counter_entry *entries = counters_read(table, &count);
    json_t *files = large_files_of(entries, count);
    free(entries);
    counters_close(table);
    return files;
}

static inquiry start(const config *settings, where_visitor *visit, void *context)
{
    inquiry asked = {.settings = settings, .visit = visit, .context = context};
    if (pq_open(settings->queue, NULL, &asked.queue, &asked.queue_error) == PQ_OK)
        pq_cursor_list(asked.queue, &asked.cursors, &asked.cursor_count, NULL);
    asked.store = receipts_open(settings->queue, asked.queue);
    return asked;
}

static pq_status finish(inquiry *asked, pq_error *error)
{
    receipts_close(asked->store);
    json_decref(asked->large_files);
    free(asked->cursors);
    pq_close(asked->queue);
    if (asked->failure.status != PQ_OK && error)
        *error = asked->failure;
    return asked->failure.status;
}

pq_status where_find(const config *settings, const char *given, where_visitor *visit, void *context,
                     pq_error *error)
{
    inquiry asked = start(settings, visit, context);
    asked.large_files = read_large_files(settings);
    const config_line *end = settings->lines + settings->line_count;
    char *id = must_copy(given);
    for (size_t length = strlen(id); length && id[length - 1] == '/';)
        id[--length] = '\0';
    for (const config_line *line = settings->lines; line < end; line++)
        if (line->kind == CONFIG_WATCH)
            where_watched(&asked, line, given);
    bool watched = asked.told;
    for (const config_line *line = settings->lines; line < end && !watched; line++)
        if (line->kind == CONFIG_STORE)
            tell_filed(&asked, line, given, id);
    if (!asked.told)
        tell_begun(&asked, id);
    if (!asked.told)
        tell_heard(&asked, id);
    if (!asked.told && asked.queue && *id)
        tell_queued(&asked, is_at_or_below, id, NULL);
    bool unsearched = !asked.queue && asked.queue_error.status != PQ_NOT_FOUND;
    if (!asked.told)
        where_tell(
            &asked, given, "unknown",
            must_copy(unsearched ? asked.queue_error.message : "this relay knows no such file"),
            NULL);
    free(id);
    return finish(&asked, error);
}

/* What it has only heard of: by the index, and then by reading every id. */
static void search_passing(inquiry *asked, const char *text)
{
    json_t *seen = json_object();
    char id[PQ_ID_MAX + 1];
    text_copy(id, sizeof id, text);
    for (bool more = true; more && !asked->stopped && !strncmp(id, text, strlen(text));
         more = receipts_next_id(asked->store, id)) {
        size_t before = asked->told;
        tell_heard(asked, id);
        if (asked->told > before)
            is_new(seen, id);
    }
    if (asked->queue)
        tell_queued(asked, has_text, text, seen);
    for (*id = '\0'; !asked->stopped && receipts_next_id(asked->store, id);)
        if (has_text(id, text) && is_new(seen, id))
            tell_heard(asked, id);
    json_decref(seen);
}

pq_status where_search(const config *settings, const char *text, size_t most, where_visitor *visit,
                       void *context, pq_error *error)
{
    inquiry asked = start(settings, visit, context);
    bool has_files = false;
    for (size_t i = 0; i < settings->line_count; i++) {
        config_kind kind = settings->lines[i].kind;
        has_files |= kind == CONFIG_WATCH || kind == CONFIG_STORE;
        if (kind == CONFIG_WATCH)
            where_search_watched(&asked, &settings->lines[i], text, most);
    }
    if (!has_files)
        search_passing(&asked, text);
    return finish(&asked, error);
}
