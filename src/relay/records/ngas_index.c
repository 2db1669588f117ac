#include "relay/records/ngas_index.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "product/description.h"

#include <stdlib.h>

static const char *const steps[] = {
    "CREATE TABLE versions (id TEXT, number INTEGER, product INTEGER NOT NULL,"
    " time INTEGER NOT NULL, crc INTEGER NOT NULL, queue INTEGER NOT NULL, seq INTEGER NOT NULL,"
    " description BLOB NOT NULL, PRIMARY KEY (id, number)) WITHOUT ROWID;"
    "CREATE TABLE skips (number INTEGER PRIMARY KEY);"
    "CREATE TABLE subscriptions (cursor TEXT PRIMARY KEY, id TEXT NOT NULL, url TEXT NOT NULL,"
    " target TEXT NOT NULL, since INTEGER NOT NULL, paused INTEGER NOT NULL)",
};

#define QUERIES(X)                                                                                 \
    X(ENTRIES, "SELECT number, time, crc, queue, seq, description FROM versions WHERE id = ?"      \
               " ORDER BY number")                                                                 \
    X(OWN_NUMBER, "SELECT number FROM versions WHERE id = ? AND product = ?")                      \
    X(LAST_NUMBER, "SELECT max(number) FROM versions WHERE id = ?")                                \
    X(PUT, "REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?)")                                \
    X(SET_CRC, "UPDATE versions SET crc = ? WHERE id = ? AND number = ?")                          \
    X(SKIP, "REPLACE INTO skips VALUES (?)")                                                       \
    X(LAST_SKIP, "SELECT max(number) FROM skips")                                                  \
    X(SUBSCRIPTION, "SELECT id, url, target, since, paused FROM subscriptions WHERE cursor = ?")   \
    X(SUBSCRIBE, "REPLACE INTO subscriptions VALUES (?, ?, ?, ?, ?, ?)")

enum { QUERIES(QUERY_NAME) };
static const char *const queries[] = {QUERIES(QUERY_TEXT)};

static const database_kind kind = {"NGAS index", "restore it; or remove it, to number files anew",
                                   steps,        COUNT_OF(steps),
                                   queries,      COUNT_OF(queries)};

pq_status ngas_index_open(const char *queue_path, database_mode mode, database **opened,
                          pq_error *error)
{
    char *path = must_format("%s.ngas", queue_path);
    pq_status status = database_open(&kind, path, mode, opened, error);
    free(path);
    return status;
}

ngas_entry *ngas_entry_copy(const ngas_entry *entry)
{
    ngas_entry *copy = must_alloc(1, sizeof *copy + description_size(&entry->info));
    *copy = *entry;
    description_decode(copy + 1, description_encode(&entry->info, copy + 1), &copy->info);
    return copy;
}

void ngas_index_entries(database *index, const char *id,
                        void (*visit)(void *context, const ngas_entry *entry), void *context)
{
    for (sqlite3_stmt *rows = database_read(index, ENTRIES, "t", id); database_step(index, rows);) {
        ngas_entry entry = {.number = sqlite3_column_int64(rows, 0),
                            .time = sqlite3_column_int64(rows, 1),
                            .crc = sqlite3_column_int64(rows, 2),
                            .queue = (uint64_t)sqlite3_column_int64(rows, 3),
                            .seq = (uint64_t)sqlite3_column_int64(rows, 4)};
        const void *description = sqlite3_column_blob(rows, 5);
        if (description_decode(description, (size_t)sqlite3_column_bytes(rows, 5), &entry.info))
            visit(context, &entry);
        else
            database_fail_as_damaged(index);
    }
}

/* A reader may have met an upload in an archive, and numbered it, before its uploader does. */
static int64_t number_for(database *index, const ngas_entry *entry, int64_t product)
{
    const char *id = entry->info.id;
    int64_t next = database_number(index, database_write(index, LAST_NUMBER, "t", id), 0) + 1;
    if (!entry->seq)
        return next;
    int64_t own =
        next > 1 ? database_number(index, database_read(index, OWN_NUMBER, "tn", id, product), 0)
                 : 0;
    int64_t least = database_number(index, database_read(index, LAST_SKIP, ""), 0);
    return own ? own : MAX(next, least);
}

void ngas_index_add(database *index, ngas_entry *entry)
{
    char description[DESCRIPTION_MAX];
    int64_t product = (int64_t)checksum_of(entry->info.signature, PQ_SIGNATURE_SIZE);
    entry->number = number_for(index, entry, product);
    database_change(index, PUT, "tnnnnnnb", entry->info.id, entry->number, product, entry->time,
                    entry->crc, entry->queue, entry->seq, description,
                    description_encode(&entry->info, description));
}

void ngas_index_set_crc(database *index, const ngas_entry *entry)
{
    database_change(index, SET_CRC, "ntn", entry->crc, entry->info.id, entry->number);
}

void ngas_index_skip_to(database *index, int64_t number)
{
    database_change(index, SKIP, "n", number);
}

bool ngas_index_subscription(database *index, const char *cursor, ngas_subscription *found)
{
    *found = (ngas_subscription){0};
    sqlite3_stmt *row = database_read(index, SUBSCRIPTION, "t", cursor);
    if (!database_step(index, row))
        return false;
    char *texts[] = {found->id, found->url, found->target};
    for (int i = 0; i < (int)COUNT_OF(texts); i++) {
        const char *text = (const char *)sqlite3_column_text(row, i);
        text_copy(texts[i], sizeof found->id, text ? text : "");
    }
    found->since = sqlite3_column_int64(row, 3);
    found->is_paused = sqlite3_column_int(row, 4);
    return true;
}

void ngas_index_subscribe(database *index, const char *cursor, const ngas_subscription *wanted)
{
    database_change(index, SUBSCRIBE, "ttttnn", cursor, wanted->id, wanted->url, wanted->target,
                    wanted->since, (int64_t)wanted->is_paused);
}
