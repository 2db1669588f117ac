#include "relay/records/database.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/file_system.h"
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUSY_PATIENCE_MS = 60000, BUSY_PAUSE_MS = 5 };
#define ROOM_NEEDED (256 * KIB)
#define MEMORY_MOST (32 * MIB)

struct database {
    const database_kind *kind;
    char *path;
    sqlite3 *db;
    sqlite3_stmt **statements, *last;
    bool in_memory;
    pq_error failure;
};

static bool is_well(const database *file)
{
    return file->failure.status == PQ_OK;
}

static bool went_well(database *file, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE || !is_well(file))
        return is_well(file);
    int primary = result & 0xff;
    bool damaged = primary == SQLITE_CORRUPT || primary == SQLITE_NOTADB;
    bool full =
        primary == SQLITE_FULL || ((primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN) &&
                                   database_lacks_room(file->path));
    error_fill(&file->failure, damaged ? PQ_DAMAGED : PQ_SYSTEM, "the %s %s: %s%s%s",
               file->kind->name, file->path,
               full ? sqlite3_errstr(SQLITE_FULL) : sqlite3_errmsg(file->db), damaged ? "; " : "",
               damaged ? file->kind->remedy : "");
    file->failure.system_errno = full ? ENOSPC : 0;
    return false;
}

void database_fail_as_damaged(database *file)
{
    if (is_well(file))
        error_fill(&file->failure, PQ_DAMAGED, "the %s %s has a damaged row; %s", file->kind->name,
                   file->path, file->kind->remedy);
}

static void execute(database *file, const char *text)
{
    if (is_well(file))
        went_well(file, sqlite3_exec(file->db, text, NULL, NULL, NULL));
}

bool database_step(database *file, sqlite3_stmt *statement)
{
    int result = is_well(file) ? sqlite3_step(statement) : SQLITE_DONE;
    return went_well(file, result) && result == SQLITE_ROW;
}

static sqlite3_stmt *prepare(database *file, size_t query, const char *types, va_list values)
{
    sqlite3_reset(file->last);
    if (!file->statements[query] && is_well(file))
        went_well(file, sqlite3_prepare_v2(file->db, file->kind->queries[query], -1,
                                           &file->statements[query], NULL));
    sqlite3_stmt *statement = file->last = file->statements[query];
    for (int i = 1; *types; i++, types++) {
        const char *bytes = *types == 'n' ? NULL : va_arg(values, const char *);
        if (*types == 'n')
            sqlite3_bind_int64(statement, i, va_arg(values, int64_t));
        else if (*types == 't')
            sqlite3_bind_text(statement, i, bytes, -1, SQLITE_STATIC);
        else if (*types == 'p')
            sqlite3_bind_blob(statement, i, bytes, (int)strlen(bytes), SQLITE_TRANSIENT);
        else
            sqlite3_bind_blob(statement, i, bytes, (int)va_arg(values, size_t), SQLITE_STATIC);
    }
    return statement;
}

static sqlite3_stmt *prepare_to_write(database *file, size_t query, const char *types,
                                      va_list values)
{
    sqlite3_stmt *statement = prepare(file, query, types, values);
    if (sqlite3_get_autocommit(file->db))
        execute(file, "BEGIN IMMEDIATE");
    return statement;
}

sqlite3_stmt *database_read(database *file, size_t query, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(file, query, types, values);
    va_end(values);
    return statement;
}

sqlite3_stmt *database_write(database *file, size_t query, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare_to_write(file, query, types, values);
    va_end(values);
    return statement;
}

uint64_t database_change(database *file, size_t query, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    database_step(file, prepare_to_write(file, query, types, values));
    va_end(values);
    return is_well(file) ? (uint64_t)sqlite3_changes(file->db) : 0;
}

int64_t database_number(database *file, sqlite3_stmt *statement, int64_t otherwise)
{
    int64_t number =
        database_step(file, statement) ? sqlite3_column_int64(statement, 0) : otherwise;
    sqlite3_reset(statement);
    return number;
}

int64_t database_last_key(const database *file)
{
    return sqlite3_last_insert_rowid(file->db);
}

void database_begin_reading(database *file)
{
    if (sqlite3_get_autocommit(file->db))
        execute(file, "BEGIN");
}

static size_t format_of(database *file)
{
    sqlite3_stmt *version = NULL;
    went_well(file, sqlite3_prepare_v2(file->db, "PRAGMA user_version", -1, &version, NULL));
    size_t format = database_step(file, version) ? (size_t)sqlite3_column_int(version, 0) : 0;
    sqlite3_finalize(version);
    if (format > file->kind->step_count)
        error_fill(&file->failure, PQ_DAMAGED, "the %s %s is from a newer pqrelay: upgrade",
                   file->kind->name, file->path);
    return format;
}

/* SQLite does not wait for this lock by itself, when several processes make a file at once. */
static void use_wal(database *file)
{
    int result = SQLITE_BUSY;
    for (int waited = 0; is_well(file) && waited < BUSY_PATIENCE_MS; waited += BUSY_PAUSE_MS) {
        result = sqlite3_exec(file->db, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (result != SQLITE_BUSY)
            break;
        sqlite3_sleep(BUSY_PAUSE_MS);
    }
    went_well(file, result);
    execute(file, "PRAGMA synchronous = NORMAL");
}

/* The format is read again under the lock, since another process may have been quicker. */
static void upgrade(database *file)
{
    execute(file, "BEGIN IMMEDIATE");
    for (size_t format = format_of(file); format < file->kind->step_count; format++) {
        char *step =
            must_format("%s; PRAGMA user_version = %zu", file->kind->steps[format], format + 1);
        execute(file, step);
        free(step);
    }
    execute(file, "COMMIT");
}

static bool set_up(database *file)
{
    sqlite3_busy_timeout(file->db, BUSY_PATIENCE_MS);
    if (file->in_memory) /* an exclusive lock does without the file of shared memory */
        execute(file, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_spill = OFF;"
                      "PRAGMA temp_store = MEMORY");
    size_t format = format_of(file);
    use_wal(file);
    if (format < file->kind->step_count)
        upgrade(file);
    return is_well(file);
}

/* It spares each allocation a lock, and must come before any thread uses SQLite. */
__attribute__((constructor)) static void count_no_memory(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

pq_status database_open(const database_kind *kind, const char *path, database_mode mode,
                        database **opened, pq_error *error)
{
    if (mode == DATABASE_EXISTING && access(path, F_OK) != 0 && errno == ENOENT)
        return error_set(error, PQ_NOT_FOUND, "there is no %s %s", kind->name, path);
    /* SQLite would make it 0644. It gives the files beside it this one's mode. */
    if (mode != DATABASE_EXISTING)
        close_quietly(open_own_file(path, O_EXCL));
    database *file = must_alloc(1, sizeof *file);
    file->kind = kind;
    file->path = must_copy(path);
    file->statements = must_alloc(kind->query_count, sizeof(sqlite3_stmt *));
    file->in_memory = mode == DATABASE_IN_MEMORY;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (went_well(file, sqlite3_open_v2(path, &file->db, flags, NULL)) && set_up(file)) {
        *opened = file;
        return PQ_OK;
    }
    pq_status status = file->failure.status;
    if (error)
        *error = file->failure;
    database_close(file);
    return status;
}

void database_close(database *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->kind->query_count; i++)
        sqlite3_finalize(file->statements[i]);
    sqlite3_close(file->db);
    free((void *)file->statements);
    free(file->path);
    free(file);
}

pq_status database_status(const database *file, pq_error *error)
{
    if (!is_well(file) && error)
        *error = file->failure;
    return file->failure.status;
}

pq_status database_commit(database *file, pq_error *error)
{
    sqlite3_reset(file->last);
    if (!file->in_memory && !sqlite3_get_autocommit(file->db))
        execute(file, "COMMIT");
    return database_status(file, error);
}

pq_status database_flush(database *file, pq_error *error)
{
    file->in_memory = false;
    return database_commit(file, error);
}

/* A commit is in the log, or has left it by a checkpoint, which syncs. */
pq_status database_sync(database *file, pq_error *error)
{
    sqlite3_file *log = NULL;
    if (database_flush(file, NULL) == PQ_OK)
        went_well(file,
                  sqlite3_file_control(file->db, NULL, SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log));
    if (log && log->pMethods && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK)
        error_fill_system(&file->failure, "cannot sync the %s %s", file->kind->name, file->path);
    return database_commit(file, error);
}

bool database_has_moved(const database *file)
{
    int moved = 0;
    sqlite3_file_control(file->db, NULL, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

bool database_is_at_limit(const database *file)
{
    int used = 0;
    if (file->in_memory)
        sqlite3_db_status(file->db, SQLITE_DBSTATUS_CACHE_USED, &used, &(int){0}, 0);
    return (uint64_t)used > MEMORY_MOST;
}

/* Only a trial shows a quota, or blocks that are kept for root. */
bool database_lacks_room(const char *path)
{
    char *trial = must_format("%s-trial", path);
    int fd = open_own_file(trial, 0), cause = errno;
    if (fd >= 0) {
        unlink(trial);
        cause = posix_fallocate(fd, 0, ROOM_NEEDED);
        close(fd);
    }
    free(trial);
    return cause == ENOSPC || cause == EDQUOT;
}

/* The log goes first, so that no new file is ever opened with it. */
pq_status database_set_aside(const char *path, pq_error *error)
{
    const char *const endings[] = {"-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char *log = must_format("%s%s", path, endings[i]);
        unlink(log);
        free(log);
    }
    char *aside = must_format("%s.damaged", path);
    pq_status status = rename(path, aside) == 0 || errno == ENOENT
                           ? PQ_OK
                           : error_system(error, "cannot rename %s", path);
    free(aside);
    return status;
}
