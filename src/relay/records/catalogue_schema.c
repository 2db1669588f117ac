/* The catalogue as a file: its tables, and its opening. */
#include "relay/records/catalogue_schema.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <inttypes.h>
#include <stdlib.h>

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
    " SET count = count + (state = new.state) - (state = old.state); END;"
    "CREATE TABLE owed (key INTEGER PRIMARY KEY AUTOINCREMENT, store TEXT NOT NULL,"
    " kind INTEGER NOT NULL, path TEXT NOT NULL, description BLOB NOT NULL);"
    "CREATE INDEX by_store ON owed (store, kind > 1);"
    "CREATE UNIQUE INDEX markers ON owed (path) WHERE kind > 1;"
    "CREATE TABLE lists (key INTEGER PRIMARY KEY, store TEXT NOT NULL, list INTEGER NOT NULL,"
    " part INTEGER NOT NULL, members BLOB NOT NULL, UNIQUE (store, list, part));"
    "CREATE TABLE forgotten (name INTEGER, source INTEGER, version INTEGER, checksum INTEGER,"
    " PRIMARY KEY (name, source)) WITHOUT ROWID;"
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE lines (manifest INTEGER, name TEXT, start INTEGER NOT NULL,"
    " PRIMARY KEY (manifest, name)) WITHOUT ROWID",
};

static const char *const queries[] = {CATALOGUE_QUERIES(QUERY_TEXT)};

static const database_kind kind = {
    "catalogue", "pqrelay audit --adopt sets it aside, and makes a new one from the files",
    steps,       COUNT_OF(steps),
    queries,     COUNT_OF(queries)};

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
    database_write(files->file, LOCK, "");
}

pq_status catalogue_commit(catalogue *files, pq_error *error)
{
    return database_commit(files->file, error);
}

pq_status catalogue_verify(catalogue *files, pq_error *error)
{
    if (!database_number(files->file, database_read(files->file, VERIFY, ""), false))
        database_fail_as_damaged(files->file);
    return catalogue_commit(files, error);
}
