#include "relay/records/ledger.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* counts_of() says the same. */
#define UNSAFE "safe = 0 AND gone = 0 AND version > 0 AND state BETWEEN 2 AND 4"
#define ASKED_ABOUT UNSAFE " AND state > 2"
#define STUCK "stuck AND " UNSAFE
#define REMOVABLE "state = 3 AND safe"

static const char *const steps[] = {
    "CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, mode INTEGER,"
    " mtime INTEGER, ctime INTEGER, version INTEGER, checksum INTEGER, state INTEGER, seq INTEGER,"
    " time INTEGER, gone INTEGER) WITHOUT ROWID;"
    "CREATE INDEX queued ON files (seq) WHERE state = 2;"
    "CREATE INDEX delivered ON files (time) WHERE state = 3;"
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE resends (path BLOB PRIMARY KEY) WITHOUT ROWID",

    "ALTER TABLE files ADD identity INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD since INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD ask INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD safe INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD stuck INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD hashes BLOB;"
    "ALTER TABLE files ADD receipts BLOB;"
    "ALTER TABLE files ADD cut INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD first_seq INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD durable INTEGER DEFAULT 0;"
    "DROP INDEX delivered;"
    "UPDATE files SET since = coalesce(nullif(time, 0), strftime('%s') * 1000000);"
    "CREATE INDEX removable ON files (time) WHERE " REMOVABLE ";"
    "CREATE INDEX unsafe ON files (since) WHERE " UNSAFE ";"
    "CREATE INDEX asked ON files (ask) WHERE " ASKED_ABOUT ";"
    "CREATE INDEX stuck ON files (since) WHERE " STUCK};

enum { HASHES_COLUMN = 16, RECEIPTS_COLUMN, RUN_COLUMN };
enum { HASHES_SIZE = PQ_SIGNATURE_SIZE + PQ_DIGEST_MAX };

/* The first are in the order of ledger_order. */
#define FIRST(index, which, order)                                                                 \
    "SELECT * FROM files INDEXED BY " index " WHERE " which " ORDER BY " order " LIMIT 1"
#define QUERIES(X)                                                                                 \
    X(NEXT_QUEUED, FIRST("queued", "state = 2", "seq"))                                            \
    X(NEXT_REMOVABLE, FIRST("removable", REMOVABLE, "time"))                                       \
    X(NEXT_ASKED, FIRST("asked", ASKED_ABOUT, "ask"))                                              \
    X(OLDEST_UNSAFE, FIRST("unsafe", UNSAFE, "since"))                                             \
    X(OLDEST_STUCK, FIRST("stuck", STUCK, "since"))                                                \
    X(GET, "SELECT * FROM files WHERE path = ?")                                                   \
    X(PUT,                                                                                         \
      "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)") \
    X(FORGET, "DELETE FROM files WHERE path = ?")                                                  \
    X(AFTER, "SELECT * FROM files WHERE path > ? ORDER BY path LIMIT 1")                           \
    X(SKIM, "SELECT * FROM files WHERE path > ?1 AND (identity OR path >= (SELECT path FROM files" \
            " WHERE path > ?1 ORDER BY path LIMIT 1 OFFSET 256)) ORDER BY path LIMIT 1")           \
    X(COUNT, "SELECT (SELECT count(*) FROM files INDEXED BY unsafe WHERE " UNSAFE "),"             \
             " (SELECT count(*) FROM files INDEXED BY stuck WHERE " STUCK ")")                     \
    X(ASK_ALL, "UPDATE files INDEXED BY asked SET ask = 0 WHERE ask > 0 AND " ASKED_ABOUT)         \
    X(END_IDENTITIES, "UPDATE files SET identity = 0 WHERE time <= ? AND " REMOVABLE)              \
    X(END_BELOW, "UPDATE files SET identity = 0 WHERE path >= ?2 AND path < ?3")                   \
    X(TAKE_BACK, "UPDATE files SET state = 1 WHERE state = 2 AND seq > ?")                         \
    X(FORGET_RUNS, "UPDATE files SET cut = 0, first_seq = 0, durable = 0 WHERE cut AND state < 3") \
    X(OUTDATE, "UPDATE files SET state = 5 WHERE path = ?1 OR (path >= ?2 AND path < ?3)")         \
    X(OUTDATE_ALL, "UPDATE files SET state = 5")                                                   \
    X(FACT, "SELECT value FROM facts WHERE name = ?")                                              \
    X(SET_FACT, "REPLACE INTO facts VALUES (?, ?)")                                                \
    X(ASK, "REPLACE INTO resends VALUES (?)")                                                      \
    X(ASKED, "SELECT path FROM resends LIMIT 1")                                                   \
    X(ANSWER, "DELETE FROM resends WHERE path = ?")

typedef enum query {
#define X(name, text) name,
    QUERIES(X)
#undef X
} query;

static const char *const texts[] = {
#define X(name, text) text,
    QUERIES(X)
#undef X
};

static const database_kind kind = {"ledger", "move it away, and every watched file is sent again",
                                   steps,    COUNT_OF(steps),
                                   texts,    COUNT_OF(texts)};

static const char *const event_names[] = {"began", "scanned", "pruned", "receipts"};

struct ledger {
    database *file;
    const config_confirm *rule;
    ledger_counts counts;
    bool in_memory;
    /* While removals are noted only in memory, an empty file says so. If it is found at the start,
     * every identity that was given until then has ended. */
    char *unsure_path;
    bool unsure;
    int64_t ended_through;
};

char *ledger_path(const config *settings, const config_line *line)
{
    feed_name feed = {0};
    feed_parse(line->feeds, &feed, NULL);
    uint64_t sum = checksum_seeded(feed.name, strlen(feed.name), feed.mask);
    sum = checksum_seeded(line->watch.directory, strlen(line->watch.directory), sum);
    return must_format("%s.ledger-%016" PRIx64, settings->queue, sum);
}

static bool run(ledger *records, sqlite3_stmt *statement)
{
    return database_step(records->file, statement);
}

static sqlite3_stmt *begin(ledger *records, query which)
{
    return database_write(records->file, which);
}

static sqlite3_stmt *begin_with(ledger *records, query which, const char *path)
{
    sqlite3_stmt *statement = begin(records, which);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_STATIC);
    return statement;
}

pq_status ledger_open(const char *path, database_mode mode, const config_confirm *rule,
                      ledger **opened, pq_error *error)
{
    database *file;
    pq_status status = database_open(&kind, path, mode, &file, error);
    if (status != PQ_OK)
        return status;
    *opened = must_alloc(1, sizeof **opened);
    **opened = (ledger){.file = file,
                        .rule = rule,
                        .in_memory = mode == DATABASE_IN_MEMORY,
                        .unsure_path = must_format("%s-unsure", path)};
    return PQ_OK;
}

void ledger_close(ledger *records)
{
    if (!records)
        return;
    database_close(records->file);
    free(records->unsure_path);
    free(records);
}

pq_status ledger_commit(ledger *records, pq_error *error)
{
    return database_commit(records->file, error);
}

pq_status ledger_flush(ledger *records, pq_error *error)
{
    pq_status status = (records->unsure ? database_sync : database_flush)(records->file, error);
    if (status == PQ_OK && records->unsure)
        records->unsure = unlink(records->unsure_path) != 0;
    return status;
}

void ledger_sync(ledger *records)
{
    (records->in_memory ? database_commit : database_sync)(records->file, NULL);
}

bool ledger_is_at_limit(const ledger *records)
{
    return database_is_at_limit(records->file);
}

static sqlite3_stmt *begin_fact(ledger *records, query which, const char *name)
{
    sqlite3_stmt *statement = begin(records, which);
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    return statement;
}

static int64_t number_fact(ledger *records, const char *name)
{
    sqlite3_stmt *fact = begin_fact(records, FACT, name);
    return run(records, fact) ? sqlite3_column_int64(fact, 0) : 0;
}

static void set_number_fact(ledger *records, const char *name, int64_t value)
{
    sqlite3_stmt *fact = begin_fact(records, SET_FACT, name);
    sqlite3_bind_int64(fact, 2, value);
    run(records, fact);
}

static void recount(ledger *records)
{
    sqlite3_stmt *counts = begin(records, COUNT);
    if (run(records, counts))
        records->counts =
            (ledger_counts){sqlite3_column_int64(counts, 0), sqlite3_column_int64(counts, 1)};
}

ledger_counts ledger_count(const ledger *records)
{
    return records->counts;
}

void ledger_ask_all(ledger *records)
{
    run(records, begin(records, ASK_ALL));
}

bool ledger_begin_removing(ledger *records, int64_t through)
{
    if (!records->in_memory) {
        set_number_fact(records, "removing", through);
        return database_sync(records->file, NULL) == PQ_OK;
    }
    int fd = records->unsure
                 ? -1
                 : open(records->unsure_path, O_RDONLY | O_CREAT | O_CLOEXEC, OWN_FILE_MODE);
    if (fd >= 0) {
        close(fd);
        records->unsure = sync_parent(records->unsure_path);
    }
    return records->unsure && ledger_commit(records, NULL) == PQ_OK;
}

void ledger_end_removing(ledger *records)
{
    set_number_fact(records, "removing", 0);
}

static void end_doubtful_identities(ledger *records)
{
    int64_t through = number_fact(records, "removing");
    if (through) {
        sqlite3_stmt *statement = begin(records, END_IDENTITIES);
        sqlite3_bind_int64(statement, 1, through);
        run(records, statement);
        ledger_end_removing(records);
    }
    if ((records->unsure = access(records->unsure_path, F_OK) == 0))
        set_number_fact(records, "ended", clock_wall());
    records->ended_through = number_fact(records, "ended");
    if (records->unsure && !records->in_memory)
        ledger_flush(records, NULL);
}

/* Pruning visits every row, and so judges each by the new rule. */
static void note_rule(ledger *records)
{
    const config_confirm *rule = records->rule;
    uint64_t sum = rule->next_hop ? 0 : MAX(rule->archives, 1);
    for (size_t i = 0; i < rule->name_count; i++)
        sum = checksum_seeded(rule->names[i], strlen(rule->names[i]), sum);
    if (number_fact(records, "confirm") != (int64_t)sum && ledger_when(records, LEDGER_PRUNED))
        ledger_set_when(records, LEDGER_PRUNED, 1);
    set_number_fact(records, "confirm", (int64_t)sum);
}

uint64_t ledger_attach(ledger *records, const pq_position *newest)
{
    end_doubtful_identities(records);
    note_rule(records);
    sqlite3_stmt *statement = begin_fact(records, FACT, "queue");
    bool same = run(records, statement) && sqlite3_column_bytes(statement, 0) == QUEUE_ID_SIZE &&
                memcmp(sqlite3_column_blob(statement, 0), newest->queue_id, QUEUE_ID_SIZE) == 0;
    int64_t durable = number_fact(records, "durable");
    if (!same || (uint64_t)durable > newest->seq) {
        durable = 0;
        run(records, begin(records, FORGET_RUNS));
    }
    ledger_set_durable(records, (uint64_t)durable);

    statement = begin_fact(records, SET_FACT, "queue");
    sqlite3_bind_blob(statement, 2, newest->queue_id, QUEUE_ID_SIZE, SQLITE_STATIC);
    run(records, statement);

    statement = begin(records, TAKE_BACK);
    sqlite3_bind_int64(statement, 1, durable);
    run(records, statement);
    uint64_t taken_back = database_changes(records->file);
    recount(records);
    return taken_back;
}

void ledger_set_durable(ledger *records, uint64_t seq)
{
    set_number_fact(records, "durable", (int64_t)seq);
}

int64_t ledger_when(ledger *records, ledger_event event)
{
    return number_fact(records, event_names[event]);
}

void ledger_set_when(ledger *records, ledger_event event, int64_t time)
{
    set_number_fact(records, event_names[event], time);
}

static bool read_path(ledger *records, sqlite3_stmt *statement, char path[PQ_ID_MAX + 1])
{
    if (!run(records, statement))
        return false;
    const char *text = (const char *)sqlite3_column_text(statement, 0);
    text_copy(path, PQ_ID_MAX + 1, text ? text : "");
    return true;
}

static ledger_counts counts_of(const ledger_row *row)
{
    bool unsafe = !row->safe && !row->gone && row->version > 0 && row->state >= LEDGER_QUEUED &&
                  row->state <= LEDGER_DONE;
    return (ledger_counts){unsafe, unsafe && row->stuck};
}

static bool read_row(ledger *records, sqlite3_stmt *statement, ledger_row *row)
{
    if (!read_path(records, statement, row->path))
        return false;
    row->seen =
        (file_state){sqlite3_column_int64(statement, 1), sqlite3_column_int64(statement, 2),
                     sqlite3_column_int64(statement, 3), sqlite3_column_int64(statement, 4)};
    row->version = sqlite3_column_int64(statement, 5);
    row->checksum = (uint64_t)sqlite3_column_int64(statement, 6);
    row->state = (ledger_state)sqlite3_column_int(statement, 7);
    row->seq = (uint64_t)sqlite3_column_int64(statement, 8);
    row->time = sqlite3_column_int64(statement, 9);
    row->gone = sqlite3_column_int64(statement, 10);
    row->since = sqlite3_column_int64(statement, 12);
    row->identity =
        row->since > records->ended_through ? (uint64_t)sqlite3_column_int64(statement, 11) : 0;
    row->ask = sqlite3_column_int64(statement, 13);
    row->safe = sqlite3_column_int(statement, 14);
    row->stuck = sqlite3_column_int(statement, 15);
    const uint8_t *hashes = sqlite3_column_blob(statement, HASHES_COLUMN);
    static const uint8_t unknown[HASHES_SIZE];
    row->hashed = sqlite3_column_bytes(statement, HASHES_COLUMN) == HASHES_SIZE;
    memcpy(row->signature, row->hashed ? hashes : unknown, PQ_SIGNATURE_SIZE);
    memcpy(row->digest, row->hashed ? hashes + PQ_SIGNATURE_SIZE : unknown, PQ_DIGEST_MAX);
    const uint8_t *kept = sqlite3_column_blob(statement, RECEIPTS_COLUMN);
    confirmations_decode(kept, (size_t)sqlite3_column_bytes(statement, RECEIPTS_COLUMN),
                         &row->receipts);
    row->run = (ledger_run){(uint64_t)sqlite3_column_int64(statement, RUN_COLUMN),
                            (uint64_t)sqlite3_column_int64(statement, RUN_COLUMN + 1),
                            (uint64_t)sqlite3_column_int64(statement, RUN_COLUMN + 2)};
    row->counted = counts_of(row);
    return true;
}

bool ledger_get(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, begin_with(records, GET, path), row);
}

bool ledger_peek(ledger *records, const char *path, ledger_row *row)
{
    sqlite3_stmt *statement = database_read(records->file, GET);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_TRANSIENT);
    return read_row(records, statement, row);
}

static void count_as(ledger *records, const ledger_row *row, ledger_counts now)
{
    records->counts.unsafe += now.unsafe - row->counted.unsafe;
    records->counts.stuck += now.stuck - row->counted.stuck;
}

/* The grace period of remove= runs from when a file is both delivered and safe. */
static void judge(ledger *records, ledger_row *row)
{
    bool was_safe = row->safe;
    row->safe = confirmations_suffice(&row->receipts, records->rule,
                                      row->state == LEDGER_DELIVERED ||
                                          (row->state == LEDGER_OUTDATED && was_safe));
    if (row->safe && !was_safe && !records->rule->next_hop)
        row->time = clock_wall();
    row->stuck &= !row->safe;
    if (row->gone)
        row->identity = 0;
    count_as(records, row, counts_of(row));
    row->counted = counts_of(row);
}

void ledger_put(ledger *records, ledger_row *row)
{
    judge(records, row);
    const int64_t values[] = {
        row->seen.size,         row->seen.mode, row->seen.mtime,   row->seen.ctime, row->version,
        (int64_t)row->checksum, row->state,     (int64_t)row->seq, row->time,       row->gone,
        (int64_t)row->identity, row->since,     row->ask,          row->safe,       row->stuck};
    sqlite3_stmt *statement = begin_with(records, PUT, row->path);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        sqlite3_bind_int64(statement, (int)i + 2, values[i]);
    uint8_t hashes[HASHES_SIZE], kept[sizeof row->receipts];
    memcpy(mempcpy(hashes, row->signature, PQ_SIGNATURE_SIZE), row->digest, PQ_DIGEST_MAX);
    sqlite3_bind_blob(statement, HASHES_COLUMN + 1, hashes, row->hashed ? HASHES_SIZE : 0,
                      SQLITE_STATIC);
    sqlite3_bind_blob(statement, RECEIPTS_COLUMN + 1, kept,
                      (int)confirmations_encode(&row->receipts, kept), SQLITE_STATIC);
    sqlite3_bind_int64(statement, RUN_COLUMN + 1, (int64_t)row->run.cut);
    sqlite3_bind_int64(statement, RUN_COLUMN + 2, (int64_t)row->run.first_seq);
    sqlite3_bind_int64(statement, RUN_COLUMN + 3, (int64_t)row->run.offset);
    run(records, statement);
}

void ledger_forget(ledger *records, const ledger_row *row)
{
    count_as(records, row, (ledger_counts){0});
    run(records, begin_with(records, FORGET, row->path));
}

void ledger_row_set_hashes(ledger_row *row, const pq_info *info)
{
    row->hashed = true;
    row->checksum = info->checksum;
    memcpy(row->signature, info->signature, PQ_SIGNATURE_SIZE);
    memcpy(row->digest, info->digest, PQ_DIGEST_MAX);
}

bool ledger_row_is_overdue(const ledger_row *row)
{
    return row->state != LEDGER_QUEUED && (!row->identity || clock_wall() - row->time > DAY);
}

bool ledger_row_was_sent(const ledger_row *row)
{
    return row->version && row->state != LEDGER_INTENDED &&
           (row->state != LEDGER_OUTDATED || row->gone);
}

bool ledger_row_covers(const ledger_row *row, const file_state *now)
{
    return row->state != LEDGER_INTENDED && row->state != LEDGER_OUTDATED &&
           file_states_equal(&row->seen, now);
}

bool ledger_first(ledger *records, ledger_order order, ledger_row *row)
{
    return read_row(records, database_read(records->file, order), row);
}

static bool row_after(ledger *records, query which, const char *path, ledger_row *row)
{
    sqlite3_stmt *statement = database_read(records->file, which);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_TRANSIENT);
    return read_row(records, statement, row);
}

bool ledger_first_after(ledger *records, const char *path, ledger_row *row)
{
    return row_after(records, AFTER, path, row);
}

bool ledger_skim_after(ledger *records, const char *path, ledger_row *row)
{
    return row_after(records, SKIM, path, row);
}

static void bind_below(sqlite3_stmt *statement, const char *folder)
{
    for (int i = 0; i < 2; i++) { /* from "folder/" up to "folder0" */
        char *bound = must_format("%s%c", folder, '/' + i);
        sqlite3_bind_blob(statement, 2 + i, bound, (int)strlen(bound), free);
    }
}

void ledger_end_identities(ledger *records, const char *folder)
{
    sqlite3_stmt *statement = begin(records, END_BELOW);
    bind_below(statement, folder);
    run(records, statement);
}

void ledger_ask_resend(ledger *records, const char *path)
{
    run(records, begin_with(records, ASK, path));
}

bool ledger_take_resend(ledger *records, char path[PQ_ID_MAX + 1])
{
    if (!read_path(records, begin(records, ASKED), path))
        return false;
    sqlite3_stmt *statement =
        *path ? begin_with(records, OUTDATE, path) : begin(records, OUTDATE_ALL);
    if (*path)
        bind_below(statement, path);
    run(records, statement);
    run(records, begin_with(records, ANSWER, path));
    recount(records);
    return true;
}
