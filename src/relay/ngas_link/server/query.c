/* QUERY. The catalogues are walked by id, a batch at a time, and nothing is kept open in between:
 * memory stays flat, and a slow reader holds nobody up. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "ngas/text.h"
#include "relay/common/log.h"
#include "relay/ngas_link/server/lookup.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { BATCH_IDS = 1024, RECENT = 300, SILENT_SECONDS = 600 };
#define FILING_PATIENCE (3 * SECOND)
#define BLOCK (64 * KIB)

typedef struct query query;

typedef struct query_kind {
    const char *name;
    const char *const *columns;
    void (*take)(query *walk, const ngas_file *file); /* NULL: it is of the subscribers */
    void (*conclude)(query *walk);
    const char *needs; /* parameters */
    bool latest_only;
} query_kind;

typedef struct recent_file {
    char *id, *path;
    int64_t size, ingested;
} recent_file;

struct query {
    exchange *asked;
    const query_kind *kind;
    ngas_table table;
    const char *like; /* NULL: all */
    int64_t start, end;
    char from[PQ_ID_MAX + 2], until[PQ_ID_MAX + 2]; /* the ids that are left */
    bool is_done;
    char *text; /* made, and not yet sent */
    size_t size, sent;
    uint64_t count, bytes;
    recent_file recent[RECENT + 1]; /* the newest first */
};

static void write_row(query *walk, const ngas_file *file)
{
    ngas_table *table = &walk->table;
    char crc[16];
    snprintf(crc, sizeof crc, "%" PRIu32, file->crc);
    ngas_cell_text(table, file->disk);
    ngas_cell_text(table, file->path);
    ngas_cell_text(table, file->id);
    ngas_cell_number(table, file->version);
    ngas_cell_text(table, file->type);
    ngas_cell_number(table, (int64_t)file->size);
    ngas_cell_number(table, (int64_t)file->size);
    ngas_cell_text(table, "NONE");
    ngas_cell_text(table, ngas_date(file->ingested).text);
    ngas_cell_number(table, 0);
    ngas_cell_text(table, file->variant ? crc : NULL);
    ngas_cell_text(table, file->variant ? crc_variant_name(file->variant) : NULL);
    ngas_cell_text(table, file->is_damaged ? "10000000" : "00000000");
    ngas_cell_text(table, ngas_date(file->created).text);
    ngas_cell_number(table, 0);
    ngas_cell_number(table, 0);
    ngas_cell_text(table, NULL);
}

static void write_location(query *walk, const ngas_file *file)
{
    const exchange *asked = walk->asked;
    char *host = must_format("%s:%u", asked->server->name, asked->listener->listen.address.port);
    char *path = must_format("%s/%s", file->directory, file->path);
    ngas_cell_text(&walk->table, host);
    ngas_cell_text(&walk->table, path);
    ngas_cell_number(&walk->table, file->version);
    if (walk->kind->latest_only)
        ngas_cell_text(&walk->table, ngas_date(file->created).text);
    ngas_cell_text(&walk->table, ngas_date(file->ingested).text);
    free(host);
    free(path);
}

static void count_file(query *walk, const ngas_file *file)
{
    walk->count++;
    walk->bytes += file->size;
}

static void write_count(query *walk)
{
    ngas_cell_number(&walk->table, (int64_t)walk->count);
    ngas_cell_real(&walk->table, (double)walk->bytes / (double)MIB);
}

static void forget_oldest(query *walk)
{
    free(walk->recent[--walk->count].id);
    free(walk->recent[walk->count].path);
}

static void note_recent(query *walk, const ngas_file *file)
{
    recent_file *at = walk->recent + walk->count++;
    for (; at > walk->recent && at[-1].ingested <= file->ingested; at--)
        *at = at[-1];
    *at = (recent_file){must_copy(file->id), must_copy(file->path), (int64_t)file->size,
                        file->ingested};
    if (walk->count > RECENT)
        forget_oldest(walk);
}

static void write_recent(query *walk)
{
    for (const recent_file *file = walk->recent; file < walk->recent + walk->count; file++) {
        ngas_cell_text(&walk->table, file->id);
        ngas_cell_text(&walk->table, file->path);
        ngas_cell_number(&walk->table, file->size);
        ngas_cell_text(&walk->table, ngas_date(file->ingested).text);
    }
}

#define COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
static const char *const file_columns[] = {
    "disk_id", "file_name", "file_id", "file_version", "format", "file_size",
    "uncompressed_file_size", "compression", "ingestion_date", "file_ignore", "checksum",
    "checksum_plugin", "file_status", "creation_date", "io_time", "ingestion_rate", "container_id",
    NULL};

static const query_kind kinds[] = {
    {"files_list", file_columns, .take = write_row},
    {"files_like", file_columns, write_row, .needs = "like"},
    {"files_between", file_columns, write_row, .needs = "start"},
    {"files_greater", file_columns, write_row, .needs = "start"},
    /* NGAS's names are shifted by one, and scripts rely on them. */
    {"files_location", COLUMNS("file_full_path", "file_version", "creation_date", "ingestion_date"),
     .take = write_location},
    {"lastver_location",
     COLUMNS("host_id", "file_full_path", "file_version", "creation_date", "ingestion_date"),
     write_location, .latest_only = true},
    {"files_stats", COLUMNS("Number of files", "Total volume [MB]"), count_file,
     .conclude = write_count},
    {"files_list_recent", COLUMNS("file_id", "file_name", "file_size", "ingestion_date"),
     note_recent, .conclude = write_recent},
    {"subscribers_list",
     .columns = COLUMNS("host_id", "srv_port", "subscr_prio", "subscr_id", "subscr_url",
             "subscr_start_date", "subscr_filter_plugin", "subscr_filter_plugin_pars",
             "last_file_ingestion_date", "concurrent_threads")},
};
/* clang-format on */

typedef struct id_batch {
    const query *walk;
    char **ids;
    size_t count, read;
    char end[PQ_ID_MAX + 2]; /* every catalogue has been read up to here */
} id_batch;

static bool note_id(void *context, const catalogue_row *row)
{
    id_batch *batch = context;
    const char *id = row->info.id, *like = batch->walk->like;
    if (strcmp(id, batch->end) >= 0)
        return false;
    if (batch->read++ >= BATCH_IDS && strcmp(id, batch->walk->from) > 0) {
        text_copy(batch->end, sizeof batch->end, id);
        return false;
    }
    if (!like || sqlite3_strlike(like, id, 0) == 0) {
        batch->ids = (char **)must_resize((void *)batch->ids, batch->count + 1, sizeof(char *));
        batch->ids[batch->count++] = must_copy(id);
    }
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void gather_ids(desk *at, id_batch *batch)
{
    const config *settings = batch->walk->asked->settings;
    text_copy(batch->end, sizeof batch->end, batch->walk->until);
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        catalogue *rows = config_is_archive(settings, line) ? desk_catalogue(at, line) : NULL;
        batch->read = 0;
        if (rows) {
            database_begin_reading(catalogue_database(rows));
            catalogue_from_id(rows, batch->walk->from, note_id, batch);
        }
    }
    if (batch->count)
        qsort((void *)batch->ids, batch->count, sizeof(char *), compare_ids);
}

static void take_id(query *walk, desk *at, const char *id)
{
    version_list found = {0};
    versions_find(at, walk->asked->settings, id, &found);
    lookup_narrow(walk->asked, &found);
    const ngas_version *only = walk->kind->latest_only ? versions_choose(&found, 0) : NULL;
    for (const ngas_version *each = found.all; each < found.all + found.count; each++) {
        int64_t ingested = each->entry->time / MILLISECOND * MILLISECOND; /* as it is shown */
        if ((only && each != only) || !version_is_filed(each) || ingested < walk->start ||
            ingested > walk->end)
            continue;
        char type[NGAS_TYPE_SIZE];
        ngas_file file = version_describe(each, type);
        walk->kind->take(walk, &file);
    }
    versions_clear(&found);
}

static pq_status take_batch(query *walk, pq_error *error)
{
    desk *at;
    pq_status status = desk_take(walk->asked->server, walk->asked->settings, &at, error);
    if (status != PQ_OK)
        return status;
    id_batch batch = {.walk = walk};
    gather_ids(at, &batch);
    for (size_t i = 0; i < batch.count && strcmp(batch.ids[i], batch.end) < 0; i++)
        if (!i || strcmp(batch.ids[i], batch.ids[i - 1]) != 0)
            take_id(walk, at, batch.ids[i]);
    while (batch.count)
        free(batch.ids[--batch.count]);
    free((void *)batch.ids);
    text_copy(walk->from, sizeof walk->from, batch.end);
    walk->is_done = !strcmp(walk->from, walk->until);
    return desk_give(at, error);
}

/* Makes the next text: a block or more, unless it is the last. */
static pq_status make_text(query *walk, pq_error *error)
{
    bool is_first = !walk->text;
    free(walk->text);
    walk->sent = 0;
    walk->table.out = must_open_text(&walk->text, &walk->size);
    if (is_first)
        ngas_table_begin(&walk->table);
    walk->is_done = !walk->kind->take;
    pq_status status = walk->is_done ? subscribe_list(walk->asked, &walk->table, error) : PQ_OK;
    while (status == PQ_OK && !walk->is_done && (uint64_t)ftell(walk->table.out) < BLOCK)
        status = walk->asked->server->stopping
                     ? error_set(error, PQ_INTERRUPTED, "the relay is stopping")
                     : take_batch(walk, error);
    if (walk->is_done && walk->kind->conclude)
        walk->kind->conclude(walk);
    if (walk->is_done)
        ngas_table_end(&walk->table);
    fclose(walk->table.out);
    return status;
}

static ssize_t give_text(void *context, uint64_t done, char *bytes, size_t size)
{
    query *walk = context;
    pq_error error;
    (void)done;
    if (walk->sent == walk->size && !walk->is_done && make_text(walk, &error) != PQ_OK) {
        log_error("cut the reply to a query: %s", error.message);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size = MIN(size, walk->size - walk->sent);
    memcpy(bytes, walk->text + walk->sent, size);
    walk->sent += size;
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void end_query(void *context)
{
    query *walk = context;
    while (walk->kind && walk->kind->take == note_recent && walk->count)
        forget_oldest(walk);
    free(walk->text);
    free(walk);
}

/* Ids that start as the pattern does, in any case, lie between its upper and its lower case. */
static void bound_ids(query *walk)
{
    size_t length = walk->like ? MIN(strcspn(walk->like, "%_"), PQ_ID_MAX) : 0;
    memset(walk->until, 0xff, sizeof walk->until - 1);
    for (size_t i = 0; i < length; i++) {
        walk->from[i] = (char)toupper((unsigned char)walk->like[i]);
        walk->until[i] = (char)tolower((unsigned char)walk->like[i]);
    }
}

static bool read_date(exchange *asked, const char *name, int64_t *time)
{
    pq_error error;
    const char *text = exchange_parameter(asked, name);
    return !text || parse_time(text, clock_wall(), time, &error) == PQ_OK ||
           exchange_refuse(asked, NGAS_ILLEGAL, "%s: %s", name, error.message);
}

static bool read_query(exchange *asked, query *walk)
{
    const char *name = exchange_parameter(asked, "query");
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++)
        if (!strcasecmp(name, kinds[i].name))
            walk->kind = &kinds[i];
    if (!walk->kind)
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "that query is not served: use files_list, files_like, "
                               "files_between, files_greater, files_location, lastver_location, "
                               "files_stats, files_list_recent or subscribers_list");
    if (walk->kind->needs && !exchange_parameter(asked, walk->kind->needs))
        return exchange_refuse(asked, NGAS_ILLEGAL, "%s is missing", walk->kind->needs);
    if (!ngas_table_format(exchange_parameter(asked, "format"), &walk->table.format))
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "that format is not served: use json, list or text, or give none");
    walk->table.names = walk->kind->columns;
    walk->like = exchange_parameter(asked, "like");
    if (walk->like && strlen(walk->like) > PQ_ID_MAX)
        return exchange_refuse(asked, NGAS_ILLEGAL, "like has over %d bytes", PQ_ID_MAX);
    bound_ids(walk);
    if (!read_date(asked, "start", &walk->start) || !read_date(asked, "end", &walk->end))
        return false;
    walk->start += !strcmp(walk->kind->name, "files_greater");
    return true;
}

/* So that a query finds what has just been uploaded. */
static void await_uploads(const exchange *asked)
{
    uint64_t seq = asked->server->last_seq;
    int64_t start = clock_steady();
    for (size_t i = 0; i < asked->settings->line_count; i++)
        while (asked->settings->lines[i].kind == CONFIG_STORE &&
               server_store_is_before(asked->server, &asked->settings->lines[i], seq) &&
               server_pause(asked->server, start, FILING_PATIENCE))
            continue;
}

void query_answer(exchange *asked)
{
    query *walk = must_alloc(1, sizeof *walk);
    walk->asked = asked;
    walk->start = INT64_MIN;
    walk->end = INT64_MAX;
    pq_error error;
    if (read_query(asked, walk) && (!walk->kind->take || admit_reader(asked))) {
        await_uploads(asked);
        if (make_text(walk, &error) != PQ_OK)
            exchange_fail(asked, &error);
    }
    if (asked->reply) {
        end_query(walk);
        return;
    }
    MHD_set_connection_option(asked->connection, MHD_CONNECTION_OPTION_TIMEOUT, SILENT_SECONDS);
    exchange_reply(asked, MHD_HTTP_OK,
                   MHD_create_response_from_callback(walk->is_done ? walk->size : MHD_SIZE_UNKNOWN,
                                                     BLOCK, give_text, walk, end_query),
                   ngas_table_type(walk->table.format));
}
