/* One of a relay's SQLite files, in WAL mode. A kill loses nothing that was committed; a power cut
 * may lose what was committed since the last database_sync(). One thread at a time may use it.
 *
 * A failure is remembered: later calls do nothing and find no rows, and database_commit() reports
 * it. To try again, close the file and open it. PQ_DAMAGED: it is corrupt, or from a newer release.
 * PQ_SYSTEM with system_errno ENOSPC: the disk is full. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>

/* What a kind of file is. It must outlive those that are open. */
typedef struct database_kind {
    const char *name;   /* for messages: "ledger" */
    const char *remedy; /* for damage */
    /* Step N takes format N to N + 1, in one transaction; a new file has format 0. */
    const char *const *steps;
    size_t step_count;
    const char *const *queries; /* each is prepared at its first use */
    size_t query_count;
} database_kind;

typedef enum database_mode {
    DATABASE_EXISTING, /* PQ_NOT_FOUND if there is none */
    DATABASE_CREATE,
    /* For a full disk: changes stay in memory, and other processes wait, until database_flush(). A
     * kill loses them, as a power cut would. */
    DATABASE_IN_MEMORY,
} database_mode;

typedef struct database database;

pq_status database_open(const database_kind *kind, const char *path, database_mode mode,
                        database **opened, pq_error *error);
void database_close(database *file); /* accepts NULL; what was not committed is dropped */

/* For a list of X(NAME, "text"), to make an enum and a kind's `queries`. */
#define QUERY_NAME(name, text) name,
#define QUERY_TEXT(name, text) [name] = (text),

/* These give one of the kind's queries, to be stepped, and end the one before. They bind an
 * argument for each letter of `types`: n, an int64_t; t, a text; p, a text as a blob, which is
 * copied; b, a blob and its size_t. The first begins a transaction, which keeps other writers
 * waiting until database_commit(). The second begins none, and keeps nobody waiting. After a
 * failure they may give NULL, which the calls below accept. */
sqlite3_stmt *database_write(database *file, size_t query, const char *types, ...);
sqlite3_stmt *database_read(database *file, size_t query, const char *types, ...);

/* Writes and steps. Returns how many rows that changed. */
uint64_t database_change(database *file, size_t query, const char *types, ...);

/* Steps for the first number of the first row, and ends the query. */
int64_t database_number(database *file, sqlite3_stmt *statement, int64_t otherwise);

/* Has the reads until the next commit share one view, which spares each its locks. Commit before
 * writing, and soon: the log grows meanwhile. */
void database_begin_reading(database *file);

/* True if there is a row, which lasts until the next query or commit. */
bool database_step(database *file, sqlite3_stmt *statement);

/* That of the last row that was inserted. */
int64_t database_last_key(const database *file);

/* For a row that makes no sense. */
void database_fail_as_damaged(database *file);

/* The failure so far, if any. It ends nothing. */
pq_status database_status(const database *file, pq_error *error);

/* Ends the last query and any transaction. Readers call it too, before they wait. */
pq_status database_commit(database *file, pq_error *error);

/* Commits, even if it is DATABASE_IN_MEMORY. */
pq_status database_flush(database *file, pq_error *error);

/* Commits, and puts all commits so far on the disk. */
pq_status database_sync(database *file, pq_error *error);

/* Whether the file has been deleted or replaced since it was opened. It costs a system call. */
bool database_has_moved(const database *file);

/* Whether it is DATABASE_IN_MEMORY, and has as much there as it should. */
bool database_is_at_limit(const database *file);

/* Whether the disk, or our quota, has too little left for a file at this path. */
bool database_lacks_room(const char *path);

/* Renames a damaged file, which the caller has closed, to PATH.damaged, and drops its log. */
pq_status database_set_aside(const char *path, pq_error *error);
