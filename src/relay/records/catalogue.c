#include "relay/records/catalogue.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "product/description.h"
#include "relay/records/id_summary.h"
#include "relay/records/owed_schema.h"

#include <inttypes.h>
#include <stdlib.h>

/* A block is this many keys. Its summary stays true, since a key's id never changes. */
enum { BLOCK_KEYS = 1024, PRUNE_EVERY = 1024 };

static const char *const steps[] = {
    "CREATE TABLE files (key INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL UNIQUE,"
    " id TEXT NOT NULL, file INTEGER NOT NULL, description BLOB NOT NULL, mtime INTEGER NOT NULL,"
    " filed INTEGER NOT NULL, checked INTEGER NOT NULL, state INTEGER NOT NULL,"
    " shared INTEGER NOT NULL);"
    "CREATE INDEX by_id ON files (id, file, state = 1);"
    "CREATE INDEX by_check ON files (checked);"
    "CREATE INDEX by_state ON files (state, key, filed) WHERE state != 0;"
    "CREATE TABLE summaries (block INTEGER PRIMARY KEY, bits BLOB);"
    "CREATE TABLE tallies (state INTEGER PRIMARY KEY, count INTEGER);"
    "INSERT INTO tallies VALUES (5, 0), (6, 0);"
    "CREATE TRIGGER added AFTER INSERT ON files WHEN new.state > 4"
    " BEGIN UPDATE tallies SET count = count + 1 WHERE state = new.state; END;"
    "CREATE TRIGGER removed AFTER DELETE ON files WHEN old.state > 4"
    " BEGIN UPDATE tallies SET count = count - 1 WHERE state = old.state; END;"
    "CREATE TRIGGER changed AFTER UPDATE OF state ON files BEGIN UPDATE tallies"
    " SET count = count + (state = new.state) - (state = old.state); END;" OWED_TABLES
    "CREATE TABLE forgotten (name INTEGER, source INTEGER, version INTEGER, checksum INTEGER,"
    " PRIMARY KEY (name, source)) WITHOUT ROWID;"
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE lines (manifest INTEGER, name TEXT, start INTEGER NOT NULL,"
    " PRIMARY KEY (manifest, name)) WITHOUT ROWID",
};

typedef enum query {
    AT = OWED_QUERY_COUNT,
    WITH_ID,
    WITH_PREFIX,
    FROM_ID,
    VERSIONS,
    BY_CHECK,
    IN_STATE,
    SEARCH,
    KEY_BELOW,
    COUNT,
    TALLY,
    PUT,
    VACATE,
    IDS,
    SUMMARIES,
    LAST_SUMMARY,
    PUT_SUMMARY,
    PRUNE_SUMMARIES,
    UPDATE,
    NOTE_CHECK,
    REMOVE,
    FORGET,
    FORGOTTEN,
    SETTING,
    SET,
    LINE,
    SET_LINE,
    FORGET_LINES,
    VERIFY,
} query;

#define ROWS "SELECT key, path, description, mtime, filed, checked, state, shared FROM files "

static const char *const queries[] = {
    [AT] = ROWS "WHERE path = ?",
    [WITH_ID] = ROWS "WHERE id = ?",
    [WITH_PREFIX] = ROWS "WHERE id >= ? AND id < ? ORDER BY id",
    [FROM_ID] = ROWS "WHERE id >= ? ORDER BY id",
    [VERSIONS] = ROWS "WHERE id = ? AND file = ? AND (state = 1) = ? ORDER BY key",
    [BY_CHECK] = ROWS "WHERE checked = ?1 AND key > ?2 UNION ALL " ROWS
                      "WHERE checked > ?1 ORDER BY checked, key",
    [IN_STATE] = ROWS "INDEXED BY by_state WHERE state != 0 AND state = ? AND key > ? ORDER BY key",
    [SEARCH] = ROWS "WHERE key BETWEEN ? AND ? AND"
                    " instr(CAST(lower(id) AS BLOB), CAST(lower(?) AS BLOB)) ORDER BY key DESC",
    [KEY_BELOW] = "SELECT max(key) FROM files WHERE key < ?",
    [COUNT] = "SELECT count(*) FROM files WHERE state != 0 AND state = ? AND filed >= ?",
    [TALLY] = "SELECT count FROM tallies WHERE state = ?",
    /* REPLACE would fire no trigger for the old row, and would copy each page that it changes. */
    [PUT] = "INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [VACATE] = "DELETE FROM files WHERE path = ?",
    [IDS] = "SELECT id FROM files WHERE key >= ? AND key < ?",
    [SUMMARIES] = "SELECT block, bits FROM summaries WHERE block <= ? ORDER BY block DESC",
    [LAST_SUMMARY] = "SELECT block FROM summaries ORDER BY block DESC LIMIT 1",
    [PUT_SUMMARY] = "REPLACE INTO summaries VALUES (?, ?)",
    [PRUNE_SUMMARIES] = "DELETE FROM summaries WHERE NOT EXISTS"
                        " (SELECT 1 FROM files WHERE key >= block * ?1 AND key < (block + 1) * ?1)",
    [UPDATE] = "UPDATE files SET state = ?2, checked = ?3 WHERE key = ?1",
    [NOTE_CHECK] = "UPDATE files SET checked = ?2 WHERE key = ?1",
    [REMOVE] = "DELETE FROM files WHERE key = ?",
    [FORGET] = "INSERT INTO forgotten VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO"
               " UPDATE SET version = ?3, checksum = ?4 WHERE version <= ?3",
    [FORGOTTEN] = "SELECT 1 FROM forgotten WHERE name = ?1 AND (source IN (0, ?2) OR ?2 = 0)"
                  " AND (version >= ?3 OR checksum = ?4 AND 0 IN (source, ?2))",
    [SETTING] = "SELECT value FROM settings WHERE name = ?",
    [SET] = "REPLACE INTO settings VALUES (?, ?)",
    [LINE] = "SELECT start FROM lines WHERE manifest = ? AND name = ?",
    [SET_LINE] = "REPLACE INTO lines VALUES (?, ?, ?)",
    [VERIFY] = "SELECT integrity_check = 'ok' FROM pragma_integrity_check",
    [FORGET_LINES] = "DELETE FROM lines WHERE manifest = ?",
    OWED_QUERIES(OWED_QUERY_TEXT)};

static const database_kind kind = {
    "catalogue", "pqrelay audit --adopt sets it aside, and makes a new one from the files",
    steps,       COUNT_OF(steps),
    queries,     COUNT_OF(queries)};

struct catalogue {
    database *file;
    int64_t block; /* that of the last row put */
};

const char *catalogue_state_name(catalogue_state state)
{
    static const char *const names[] = {"ok",       "replaced", "conflict", "rejected",
                                        "rejected", "missing",  "damaged"};
    return names[state];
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

static int64_t number_for(const char *text, int64_t seed)
{
    return (int64_t)checksum_seeded(text, strlen(text), (uint64_t)seed);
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

char *catalogue_path(const char *queue_path, const char *directory)
{
    return must_format("%s.%016" PRIx64 ".catalogue", queue_path,
                       (uint64_t)number_for(directory, 0));
}

pq_status catalogue_open(const char *path, database_mode mode, catalogue **opened, pq_error *error)
{
    database *file;
    pq_status status = database_open(&kind, path ? path : "", mode, &file, error);
    if (status == PQ_OK) {
        *opened = must_alloc(1, sizeof **opened);
        (*opened)->file = file;
    }
    return status;
}

void catalogue_close(catalogue *files)
{
    if (files)
        database_close(files->file);
    free(files);
}

database *catalogue_database(catalogue *files)
{
    return files->file;
}

void catalogue_lock(catalogue *files)
{
    database_write(files->file, PUT);
}

pq_status catalogue_commit(catalogue *files, pq_error *error)
{
    return database_commit(files->file, error);
}

#define READ(files, query, ...) database_bind(database_read((files)->file, query), __VA_ARGS__)
#define WRITE(files, query, ...)                                                                   \
    database_step((files)->file, database_bind(database_write((files)->file, query), __VA_ARGS__))

/* False if the visitor has had enough. */
static bool visit_rows(catalogue *files, sqlite3_stmt *rows, catalogue_visitor *visit,
                       void *context)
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

static int64_t first_number(catalogue *files, sqlite3_stmt *rows, int64_t otherwise)
{
    int64_t number = database_step(files->file, rows) ? sqlite3_column_int64(rows, 0) : otherwise;
    sqlite3_reset(rows);
    return number;
}

pq_status catalogue_verify(catalogue *files, pq_error *error)
{
    if (!first_number(files, READ(files, VERIFY, ""), false))
        database_fail_as_damaged(files->file);
    return catalogue_commit(files, error);
}

static bool copy_first(void *context, const catalogue_row *row)
{
    *(catalogue_row **)context = catalogue_row_copy(row);
    return false;
}

catalogue_row *catalogue_at(catalogue *files, const char *path)
{
    catalogue_row *row = NULL;
    visit_rows(files, READ(files, AT, "t", path), copy_first, (void *)&row);
    return row;
}

void catalogue_with_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context)
{
    visit_rows(files, READ(files, WITH_ID, "t", id), visit, context);
}

void catalogue_with_prefix(catalogue *files, const char *prefix, catalogue_visitor *visit,
                           void *context)
{
    char end[PQ_ID_MAX + 2] = ""; /* above every id that has the prefix */
    memset(end, 0xff, PQ_ID_MAX + 1);
    memcpy(end, prefix, strnlen(prefix, PQ_ID_MAX));
    visit_rows(files, READ(files, WITH_PREFIX, "tt", prefix, end), visit, context);
}

void catalogue_from_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context)
{
    visit_rows(files, READ(files, FROM_ID, "t", id), visit, context);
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
    visit_rows(files, READ(files, VERSIONS, "tnn", info->id, file_number(info), (int64_t)replaced),
               visit_if_same, &(same_file){info, visit, context});
}

void catalogue_by_check(catalogue *files, int64_t checked, int64_t key, catalogue_visitor *visit,
                        void *context)
{
    visit_rows(files, READ(files, BY_CHECK, "nn", checked, key), visit, context);
}

void catalogue_in_state(catalogue *files, catalogue_state state, int64_t key,
                        catalogue_visitor *visit, void *context)
{
    visit_rows(files, READ(files, IN_STATE, "nn", (int64_t)state, key), visit, context);
}

/* The first block, from this one down, that no summary rules out. */
static int64_t block_to_search(catalogue *files, int64_t block, const char *text)
{
    sqlite3_stmt *rows = READ(files, SUMMARIES, "n", block);
    while (database_step(files->file, rows) && sqlite3_column_int64(rows, 0) == block &&
           sqlite3_column_bytes(rows, 1) == sizeof(id_summary) &&
           !id_summary_may_have(sqlite3_column_blob(rows, 1), text))
        block--;
    sqlite3_reset(rows);
    return block;
}

void catalogue_search(catalogue *files, const char *text, catalogue_visitor *visit, void *context)
{
    int64_t start = INT64_MAX, last;
    database_begin_reading(files->file); /* a row that is replaced meanwhile gets a later key */
    while ((last = first_number(files, READ(files, KEY_BELOW, "n", start), 0)) > 0) {
        start = block_to_search(files, last / BLOCK_KEYS, text) * BLOCK_KEYS;
        if (!visit_rows(files, READ(files, SEARCH, "nnt", start, start + (BLOCK_KEYS - 1), text),
                        visit, context))
            break;
    }
}

uint64_t catalogue_count(catalogue *files, catalogue_state state, int64_t since)
{
    return (uint64_t)first_number(files, READ(files, COUNT, "nn", (int64_t)state, since), 0);
}

uint64_t catalogue_tally(catalogue *files, catalogue_state state)
{
    return (uint64_t)first_number(files, READ(files, TALLY, "n", (int64_t)state), 0);
}

static void summarise(catalogue *files, int64_t block)
{
    id_summary summary = {0};
    sqlite3_stmt *ids = READ(files, IDS, "nn", block * BLOCK_KEYS, (block + 1) * BLOCK_KEYS);
    while (database_step(files->file, ids)) {
        const char *id = (const char *)sqlite3_column_text(ids, 0);
        id_summary_add(&summary, id ? id : "");
    }
    if (block % PRUNE_EVERY == 0)
        WRITE(files, PRUNE_SUMMARIES, "n", (int64_t)BLOCK_KEYS);
    sqlite3_stmt *put = database_bind(database_write(files->file, PUT_SUMMARY), "n", block);
    sqlite3_bind_blob(put, 2, &summary, sizeof summary, SQLITE_STATIC);
    database_step(files->file, put);
}

/* No row can join the blocks before this key's any more. */
static void summarise_before(catalogue *files, int64_t key)
{
    if (files->block == key / BLOCK_KEYS)
        return;
    files->block = key / BLOCK_KEYS;
    for (int64_t block = first_number(files, READ(files, LAST_SUMMARY, ""), -1) + 1;
         block < files->block && database_status(files->file, NULL) == PQ_OK; block++)
        summarise(files, block);
}

/* Its key; 0 if the path has a row. */
static int64_t insert(catalogue *files, const catalogue_row *row)
{
    char description[DESCRIPTION_MAX];
    sqlite3_stmt *put =
        database_bind(database_write(files->file, PUT), "ttntnnnnn", row->path, row->info.id,
                      file_number(&row->info), "", row->mtime, row->filed, row->checked,
                      (int64_t)row->state, (int64_t)row->shared);
    sqlite3_bind_blob(put, 4, description, (int)description_encode(&row->info, description),
                      SQLITE_STATIC);
    database_step(files->file, put);
    return database_changes(files->file) ? sqlite3_last_insert_rowid(sqlite3_db_handle(put)) : 0;
}

void catalogue_put(catalogue *files, const catalogue_row *row)
{
    int64_t key = insert(files, row);
    if (!key) {
        WRITE(files, VACATE, "t", row->path);
        key = insert(files, row);
    }
    summarise_before(files, key);
}

bool catalogue_update(catalogue *files, const catalogue_row *row)
{
    WRITE(files, UPDATE, "nnn", row->key, (int64_t)row->state, row->checked);
    return database_changes(files->file) > 0;
}

bool catalogue_note_check(catalogue *files, const catalogue_row *row)
{
    WRITE(files, NOTE_CHECK, "nn", row->key, row->checked);
    return database_changes(files->file) > 0;
}

bool catalogue_remove(catalogue *files, const catalogue_row *row)
{
    WRITE(files, REMOVE, "n", row->key);
    return database_changes(files->file) > 0;
}

/* Hashes keep these rows small, since they are never deleted. 0: it has no origin. */
static int64_t source_number(const pq_info *info)
{
    int64_t feed = number_for(info->feed, info->feed_mask);
    return *info->origin ? (int32_t)number_for(info->origin, feed) | 1 : 0;
}

void catalogue_forget(catalogue *files, const pq_info *info)
{
    WRITE(files, FORGET, "nnnn", number_for(info->id, 0), source_number(info), info->version,
          (int64_t)info->checksum);
}

bool catalogue_has_forgotten(catalogue *files, const pq_info *info)
{
    return first_number(files,
                        READ(files, FORGOTTEN, "nnnn", number_for(info->id, 0), source_number(info),
                             info->version, (int64_t)info->checksum),
                        false);
}

char *catalogue_text(catalogue *files, const char *name)
{
    sqlite3_stmt *rows = READ(files, SETTING, "t", name);
    const char *text =
        database_step(files->file, rows) ? (const char *)sqlite3_column_text(rows, 0) : NULL;
    char *copy = text ? must_copy(text) : NULL;
    sqlite3_reset(rows);
    return copy;
}

int64_t catalogue_number(catalogue *files, const char *name)
{
    return first_number(files, READ(files, SETTING, "t", name), 0);
}

void catalogue_set_text(catalogue *files, const char *name, const char *text)
{
    WRITE(files, SET, "tt", name, text);
}

void catalogue_set_number(catalogue *files, const char *name, int64_t number)
{
    WRITE(files, SET, "tn", name, number);
}

int64_t catalogue_line(catalogue *files, const char *manifest, const char *name)
{
    return first_number(files, READ(files, LINE, "nt", number_for(manifest, 0), name), -1);
}

void catalogue_set_line(catalogue *files, const char *manifest, const char *name, int64_t offset)
{
    WRITE(files, SET_LINE, "ntn", number_for(manifest, 0), name, offset);
}

void catalogue_forget_lines(catalogue *files, const char *manifest)
{
    WRITE(files, FORGET_LINES, "n", number_for(manifest, 0));
}
