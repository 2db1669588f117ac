#include "relay/records/ledger.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/file_system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

enum { FORMAT = 1, BUSY_PATIENCE_MS = 60000 };
#define ROOM_NEEDED (256 * KIB)
#define MEMORY_MOST (32 * MIB)

static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, size INTEGER, mode INTEGER,"
    " mtime INTEGER, ctime INTEGER, version INTEGER, checksum INTEGER, state INTEGER, seq INTEGER,"
    " time INTEGER, gone INTEGER) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS queued ON files (seq) WHERE state = 2;"
    "CREATE INDEX IF NOT EXISTS delivered ON files (time) WHERE state = 3;"
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS resends (path BLOB PRIMARY KEY) WITHOUT ROWID;"
    "PRAGMA user_version = 1;"
    "COMMIT";

#define COLUMNS "path, size, mode, mtime, ctime, version, checksum, state, seq, time, gone"
#define QUERIES(X)                                                                                 \
    X(BEGIN, "BEGIN IMMEDIATE")                                                                    \
    X(COMMIT, "COMMIT")                                                                            \
    X(GET, "SELECT " COLUMNS " FROM files WHERE path = ?")                                         \
    X(PUT, "REPLACE INTO files (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")            \
    X(FORGET, "DELETE FROM files WHERE path = ?")                                                  \
    X(QUEUED, "SELECT " COLUMNS " FROM files WHERE state = 2 ORDER BY seq LIMIT 1")                \
    X(DELIVERED, "SELECT " COLUMNS " FROM files WHERE state = 3 ORDER BY time LIMIT 1")            \
    X(AFTER, "SELECT " COLUMNS " FROM files WHERE path > ? ORDER BY path LIMIT 1")                 \
    X(TAKE_BACK, "UPDATE files SET state = 1 WHERE state = 2 AND seq > ?")                         \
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
        QUERY_COUNT
} query;

static const char *const texts[] = {
#define X(name, text) text,
    QUERIES(X)
#undef X
};

static const char *const event_names[] = {"began", "scanned", "pruned"};

struct ledger {
    char *path;
    sqlite3 *db;
    sqlite3_stmt *statements[QUERY_COUNT], *last;
    bool in_memory;
    pq_error failure;
};

char *ledger_path(const config *settings, const config_line *line)
{
    feed_name feed = {0};
    feed_parse(line->feeds, &feed, NULL);
    uint64_t sum = checksum_seeded(feed.name, strlen(feed.name), feed.mask);
    sum = checksum_seeded(line->watch.directory, strlen(line->watch.directory), sum);
    return must_format("%s.ledger-%016" PRIx64, settings->queue, sum);
}

static bool went_well(ledger *records, int result)
{
    bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE &&
        records->failure.status == PQ_OK)
        error_fill(&records->failure, damaged ? PQ_DAMAGED : PQ_SYSTEM, "the ledger %s: %s%s",
                   records->path, sqlite3_errmsg(records->db),
                   damaged ? "; move it away, and every watched file is sent again" : "");
    return records->failure.status == PQ_OK;
}

/* True if there is a row, which lasts until the next query. */
static bool run(ledger *records, sqlite3_stmt *statement)
{
    int result = records->failure.status == PQ_OK ? sqlite3_step(statement) : SQLITE_DONE;
    return went_well(records, result) && result == SQLITE_ROW;
}

static sqlite3_stmt *begin(ledger *records, query which)
{
    sqlite3_reset(records->last);
    if (sqlite3_get_autocommit(records->db))
        run(records, records->statements[BEGIN]);
    return records->last = records->statements[which];
}

static sqlite3_stmt *begin_with(ledger *records, query which, const char *path)
{
    sqlite3_stmt *statement = begin(records, which);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_STATIC);
    return statement;
}

static bool set_up(ledger *records)
{
    sqlite3_busy_timeout(records->db, BUSY_PATIENCE_MS);
    if (records->in_memory) /* an exclusive lock does without the file of shared memory */
        went_well(records, sqlite3_exec(records->db,
                                        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_spill = OFF;"
                                        "PRAGMA temp_store = MEMORY",
                                        NULL, NULL, NULL));
    sqlite3_stmt *version = NULL;
    bool read = went_well(records, sqlite3_prepare_v2(records->db, "PRAGMA user_version", -1,
                                                      &version, NULL)) &&
                run(records, version);
    int format = read ? sqlite3_column_int(version, 0) : 0;
    sqlite3_finalize(version);
    if (format > FORMAT)
        error_fill(&records->failure, PQ_DAMAGED, "the ledger %s is from a newer pqrelay: upgrade",
                   records->path);
    const char *steps[] = {"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
                           format ? "" : schema};
    for (size_t i = 0; i < COUNT_OF(steps) && records->failure.status == PQ_OK; i++)
        went_well(records, sqlite3_exec(records->db, steps[i], NULL, NULL, NULL));
    for (size_t i = 0; i < QUERY_COUNT && records->failure.status == PQ_OK; i++)
        went_well(records,
                  sqlite3_prepare_v2(records->db, texts[i], -1, &records->statements[i], NULL));
    return records->failure.status == PQ_OK;
}

/* SQLite would make it 0644. It gives the files beside it this one's mode. */
static void create_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, OWN_FILE_MODE);
    if (fd < 0)
        return;
    close_to_others(fd);
    close(fd);
}

pq_status ledger_open(const char *path, ledger_mode mode, ledger **opened, pq_error *error)
{
    if (mode == LEDGER_EXISTING && access(path, F_OK) != 0 && errno == ENOENT)
        return error_set(error, PQ_NOT_FOUND, "there is no ledger %s", path);
    if (mode != LEDGER_EXISTING)
        create_file(path);
    ledger *records = must_alloc(1, sizeof *records);
    records->path = must_copy(path);
    records->in_memory = mode == LEDGER_IN_MEMORY;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* spares each allocation a lock */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (went_well(records, sqlite3_open_v2(path, &records->db, flags, NULL)) && set_up(records)) {
        *opened = records;
        return PQ_OK;
    }
    pq_status status = error_set(error, records->failure.status, "%s", records->failure.message);
    ledger_close(records);
    return status;
}

void ledger_close(ledger *records)
{
    if (!records)
        return;
    for (size_t i = 0; i < QUERY_COUNT; i++)
        sqlite3_finalize(records->statements[i]);
    sqlite3_close(records->db);
    free(records->path);
    free(records);
}

pq_status ledger_commit(ledger *records, pq_error *error)
{
    if (!records->in_memory && !sqlite3_get_autocommit(records->db))
        run(records, begin(records, COMMIT));
    if (records->failure.status != PQ_OK && error)
        *error = records->failure;
    return records->failure.status;
}

pq_status ledger_flush(ledger *records, pq_error *error)
{
    records->in_memory = false;
    return ledger_commit(records, error);
}

bool ledger_is_at_limit(const ledger *records)
{
    int used = 0;
    if (records->in_memory)
        sqlite3_db_status(records->db, SQLITE_DBSTATUS_CACHE_USED, &used, &(int){0}, 0);
    return (uint64_t)used > MEMORY_MOST;
}

/* Only a trial shows a quota, or blocks that are kept for root. */
bool ledger_lacks_room(const char *path)
{
    char *trial = must_format("%s-trial", path);
    int fd = open(trial, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, OWN_FILE_MODE), cause = errno;
    if (fd >= 0) {
        unlink(trial);
        cause = posix_fallocate(fd, 0, ROOM_NEEDED);
        close(fd);
    }
    free(trial);
    return cause == ENOSPC || cause == EDQUOT;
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

uint64_t ledger_attach(ledger *records, const pq_position *newest)
{
    sqlite3_stmt *statement = begin_fact(records, FACT, "queue");
    bool same = run(records, statement) && sqlite3_column_bytes(statement, 0) == QUEUE_ID_SIZE &&
                memcmp(sqlite3_column_blob(statement, 0), newest->queue_id, QUEUE_ID_SIZE) == 0;
    int64_t durable = number_fact(records, "durable");
    if (!same || (uint64_t)durable > newest->seq)
        durable = 0;
    ledger_set_durable(records, (uint64_t)durable);

    statement = begin_fact(records, SET_FACT, "queue");
    sqlite3_bind_blob(statement, 2, newest->queue_id, QUEUE_ID_SIZE, SQLITE_STATIC);
    run(records, statement);

    statement = begin(records, TAKE_BACK);
    sqlite3_bind_int64(statement, 1, durable);
    run(records, statement);
    return (uint64_t)sqlite3_changes(records->db);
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
    return true;
}

bool ledger_get(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, begin_with(records, GET, path), row);
}

void ledger_put(ledger *records, const ledger_row *row)
{
    const int64_t values[] = {
        row->seen.size,         row->seen.mode, row->seen.mtime,   row->seen.ctime, row->version,
        (int64_t)row->checksum, row->state,     (int64_t)row->seq, row->time,       row->gone};
    sqlite3_stmt *statement = begin_with(records, PUT, row->path);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        sqlite3_bind_int64(statement, (int)i + 2, values[i]);
    run(records, statement);
}

void ledger_forget(ledger *records, const char *path)
{
    run(records, begin_with(records, FORGET, path));
}

bool ledger_row_covers(const ledger_row *row, const file_state *now)
{
    return row->state != LEDGER_INTENDED && row->state != LEDGER_OUTDATED &&
           file_states_equal(&row->seen, now);
}

bool ledger_first_queued(ledger *records, ledger_row *row)
{
    return read_row(records, begin(records, QUEUED), row);
}

bool ledger_first_delivered(ledger *records, ledger_row *row)
{
    return read_row(records, begin(records, DELIVERED), row);
}

bool ledger_first_after(ledger *records, const char *path, ledger_row *row)
{
    sqlite3_stmt *statement = begin(records, AFTER);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_TRANSIENT);
    return read_row(records, statement, row);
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
    for (int i = 0; *path && i < 2; i++) { /* from "path/" up to "path0" */
        char *bound = must_format("%s%c", path, '/' + i);
        sqlite3_bind_blob(statement, 2 + i, bound, (int)strlen(bound), free);
    }
    run(records, statement);
    run(records, begin_with(records, ANSWER, path));
    return true;
}
