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

static bool went_well(ledger *book, int result)
{
    bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE &&
        book->failure.status == PQ_OK)
        error_fill(&book->failure, damaged ? PQ_DAMAGED : PQ_SYSTEM, "the ledger %s: %s%s",
                   book->path, sqlite3_errmsg(book->db),
                   damaged ? "; move it away, and every watched file is sent again" : "");
    return book->failure.status == PQ_OK;
}

/* True if there is a row, which lasts until the next query. */
static bool run(ledger *book, sqlite3_stmt *statement)
{
    int result = book->failure.status == PQ_OK ? sqlite3_step(statement) : SQLITE_DONE;
    return went_well(book, result) && result == SQLITE_ROW;
}

static sqlite3_stmt *begin(ledger *book, query which)
{
    sqlite3_reset(book->last);
    if (sqlite3_get_autocommit(book->db))
        run(book, book->statements[BEGIN]);
    return book->last = book->statements[which];
}

static sqlite3_stmt *begin_with(ledger *book, query which, const char *path)
{
    sqlite3_stmt *statement = begin(book, which);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_STATIC);
    return statement;
}

static bool set_up(ledger *book)
{
    sqlite3_busy_timeout(book->db, BUSY_PATIENCE_MS);
    if (book->in_memory) /* an exclusive lock does without the file of shared memory */
        went_well(book, sqlite3_exec(book->db,
                                     "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_spill = OFF;"
                                     "PRAGMA temp_store = MEMORY",
                                     NULL, NULL, NULL));
    sqlite3_stmt *version = NULL;
    bool read =
        went_well(book, sqlite3_prepare_v2(book->db, "PRAGMA user_version", -1, &version, NULL)) &&
        run(book, version);
    int format = read ? sqlite3_column_int(version, 0) : 0;
    sqlite3_finalize(version);
    if (format > FORMAT)
        error_fill(&book->failure, PQ_DAMAGED, "the ledger %s is from a newer pqrelay: upgrade",
                   book->path);
    const char *steps[] = {"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
                           format ? "" : schema};
    for (size_t i = 0; i < COUNT_OF(steps) && book->failure.status == PQ_OK; i++)
        went_well(book, sqlite3_exec(book->db, steps[i], NULL, NULL, NULL));
    for (size_t i = 0; i < QUERY_COUNT && book->failure.status == PQ_OK; i++)
        went_well(book, sqlite3_prepare_v2(book->db, texts[i], -1, &book->statements[i], NULL));
    return book->failure.status == PQ_OK;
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
    ledger *book = must_alloc(1, sizeof *book);
    book->path = must_copy(path);
    book->in_memory = mode == LEDGER_IN_MEMORY;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* spares each allocation a lock */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (went_well(book, sqlite3_open_v2(path, &book->db, flags, NULL)) && set_up(book)) {
        *opened = book;
        return PQ_OK;
    }
    pq_status status = error_set(error, book->failure.status, "%s", book->failure.message);
    ledger_close(book);
    return status;
}

void ledger_close(ledger *book)
{
    if (!book)
        return;
    for (size_t i = 0; i < QUERY_COUNT; i++)
        sqlite3_finalize(book->statements[i]);
    sqlite3_close(book->db);
    free(book->path);
    free(book);
}

pq_status ledger_commit(ledger *book, pq_error *error)
{
    if (!book->in_memory && !sqlite3_get_autocommit(book->db))
        run(book, begin(book, COMMIT));
    if (book->failure.status != PQ_OK && error)
        *error = book->failure;
    return book->failure.status;
}

pq_status ledger_flush(ledger *book, pq_error *error)
{
    book->in_memory = false;
    return ledger_commit(book, error);
}

bool ledger_is_at_limit(const ledger *book)
{
    int used = 0;
    if (book->in_memory)
        sqlite3_db_status(book->db, SQLITE_DBSTATUS_CACHE_USED, &used, &(int){0}, 0);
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

static sqlite3_stmt *begin_fact(ledger *book, query which, const char *name)
{
    sqlite3_stmt *statement = begin(book, which);
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    return statement;
}

static int64_t number_fact(ledger *book, const char *name)
{
    sqlite3_stmt *fact = begin_fact(book, FACT, name);
    return run(book, fact) ? sqlite3_column_int64(fact, 0) : 0;
}

static void set_number_fact(ledger *book, const char *name, int64_t value)
{
    sqlite3_stmt *fact = begin_fact(book, SET_FACT, name);
    sqlite3_bind_int64(fact, 2, value);
    run(book, fact);
}

uint64_t ledger_attach(ledger *book, const pq_position *newest)
{
    sqlite3_stmt *statement = begin_fact(book, FACT, "queue");
    bool same = run(book, statement) && sqlite3_column_bytes(statement, 0) == QUEUE_ID_SIZE &&
                memcmp(sqlite3_column_blob(statement, 0), newest->queue_id, QUEUE_ID_SIZE) == 0;
    int64_t durable = number_fact(book, "durable");
    if (!same || (uint64_t)durable > newest->seq)
        durable = 0;
    ledger_set_durable(book, (uint64_t)durable);

    statement = begin_fact(book, SET_FACT, "queue");
    sqlite3_bind_blob(statement, 2, newest->queue_id, QUEUE_ID_SIZE, SQLITE_STATIC);
    run(book, statement);

    statement = begin(book, TAKE_BACK);
    sqlite3_bind_int64(statement, 1, durable);
    run(book, statement);
    return (uint64_t)sqlite3_changes(book->db);
}

void ledger_set_durable(ledger *book, uint64_t seq)
{
    set_number_fact(book, "durable", (int64_t)seq);
}

int64_t ledger_when(ledger *book, ledger_event event)
{
    return number_fact(book, event_names[event]);
}

void ledger_set_when(ledger *book, ledger_event event, int64_t time)
{
    set_number_fact(book, event_names[event], time);
}

static bool read_path(ledger *book, sqlite3_stmt *statement, char path[PQ_ID_MAX + 1])
{
    if (!run(book, statement))
        return false;
    const char *text = (const char *)sqlite3_column_text(statement, 0);
    text_copy(path, PQ_ID_MAX + 1, text ? text : "");
    return true;
}

static bool read_row(ledger *book, sqlite3_stmt *statement, ledger_row *row)
{
    if (!read_path(book, statement, row->path))
        return false;
    row->seen = (stamp){sqlite3_column_int64(statement, 1), sqlite3_column_int64(statement, 2),
                        sqlite3_column_int64(statement, 3), sqlite3_column_int64(statement, 4)};
    row->version = sqlite3_column_int64(statement, 5);
    row->checksum = (uint64_t)sqlite3_column_int64(statement, 6);
    row->state = (ledger_state)sqlite3_column_int(statement, 7);
    row->seq = (uint64_t)sqlite3_column_int64(statement, 8);
    row->time = sqlite3_column_int64(statement, 9);
    row->gone = sqlite3_column_int64(statement, 10);
    return true;
}

bool ledger_get(ledger *book, const char *path, ledger_row *row)
{
    return read_row(book, begin_with(book, GET, path), row);
}

void ledger_put(ledger *book, const ledger_row *row)
{
    const int64_t values[] = {
        row->seen.size,         row->seen.mode, row->seen.mtime,   row->seen.ctime, row->version,
        (int64_t)row->checksum, row->state,     (int64_t)row->seq, row->time,       row->gone};
    sqlite3_stmt *statement = begin_with(book, PUT, row->path);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        sqlite3_bind_int64(statement, (int)i + 2, values[i]);
    run(book, statement);
}

void ledger_forget(ledger *book, const char *path)
{
    run(book, begin_with(book, FORGET, path));
}

bool ledger_row_covers(const ledger_row *row, const stamp *now)
{
    return row->state != LEDGER_INTENDED && row->state != LEDGER_OUTDATED &&
           stamps_equal(&row->seen, now);
}

bool ledger_first_queued(ledger *book, ledger_row *row)
{
    return read_row(book, begin(book, QUEUED), row);
}

bool ledger_first_delivered(ledger *book, ledger_row *row)
{
    return read_row(book, begin(book, DELIVERED), row);
}

bool ledger_first_after(ledger *book, const char *path, ledger_row *row)
{
    sqlite3_stmt *statement = begin(book, AFTER);
    sqlite3_bind_blob(statement, 1, path, (int)strlen(path), SQLITE_TRANSIENT);
    return read_row(book, statement, row);
}

void ledger_ask_resend(ledger *book, const char *path)
{
    run(book, begin_with(book, ASK, path));
}

bool ledger_take_resend(ledger *book, char path[PQ_ID_MAX + 1])
{
    if (!read_path(book, begin(book, ASKED), path))
        return false;
    sqlite3_stmt *statement = *path ? begin_with(book, OUTDATE, path) : begin(book, OUTDATE_ALL);
    for (int i = 0; *path && i < 2; i++) { /* from "path/" up to "path0" */
        char *bound = must_format("%s%c", path, '/' + i);
        sqlite3_bind_blob(statement, 2 + i, bound, (int)strlen(bound), free);
    }
    run(book, statement);
    run(book, begin_with(book, ANSWER, path));
    return true;
}
