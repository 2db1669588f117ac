#include "relay/records/owed.h"

#include "base/alloc.h"
#include "product/description.h"
#include "relay/common/set_list.h"
#include "relay/records/owed_schema.h"

#include <string.h>

#define PARTS_KEPT (2 * (int64_t)SET_PARTS_MAX)

#define READ(files, query, ...)                                                                    \
    database_bind(database_read(catalogue_database(files), query), __VA_ARGS__)
#define WRITE(files, query, ...)                                                                   \
    database_bind(database_write(catalogue_database(files), query), __VA_ARGS__)

static bool step(catalogue *files, sqlite3_stmt *statement)
{
    return database_step(catalogue_database(files), statement);
}

void owed_add(catalogue *files, const char *store, owed_kind kind, const char *path,
              const pq_info *info)
{
    char description[DESCRIPTION_MAX];
    sqlite3_stmt *add = WRITE(files, OWED_ADD, "tnt", store, (int64_t)kind, path);
    sqlite3_bind_blob(add, 4, description, (int)description_encode(info, description),
                      SQLITE_STATIC);
    step(files, add);
}

bool owed_next(catalogue *files, const char *store, bool markers, int64_t key, owed *next)
{
    sqlite3_stmt *rows = READ(files, OWED_NEXT, "tnn", store, (int64_t)markers, key);
    if (!step(files, rows))
        return false;
    catalogue_row row = {.key = sqlite3_column_int64(rows, 0),
                         .path = (const char *)sqlite3_column_text(rows, 2)};
    const void *description = sqlite3_column_blob(rows, 3);
    bool sound = row.path &&
                 description_decode(description, (size_t)sqlite3_column_bytes(rows, 3), &row.info);
    if (sound)
        *next = (owed){(owed_kind)sqlite3_column_int(rows, 1), catalogue_row_copy(&row)};
    else
        database_fail_as_damaged(catalogue_database(files));
    sqlite3_reset(rows);
    return sound;
}

uint64_t owed_count_commands(catalogue *files, const char *store)
{
    sqlite3_stmt *rows = READ(files, OWED_COUNT, "t", store);
    return step(files, rows) ? (uint64_t)sqlite3_column_int64(rows, 0) : 0;
}

void owed_remove(catalogue *files, int64_t key)
{
    step(files, WRITE(files, OWED_REMOVE, "n", key));
}

void owed_remove_kind(catalogue *files, const char *store, owed_kind kind)
{
    step(files, WRITE(files, OWED_REMOVE_KIND, "tn", store, (int64_t)kind));
}

char *owed_next_store(catalogue *files, const char *store)
{
    sqlite3_stmt *rows = READ(files, OWED_NEXT_STORE, "t", store);
    const char *name = step(files, rows) ? (const char *)sqlite3_column_text(rows, 0) : NULL;
    return name ? must_copy(name) : NULL;
}

void owed_hand_over(catalogue *files, const char *from, const char *to)
{
    step(files, WRITE(files, OWED_HAND_OVER, "tt", from, to));
    step(files, WRITE(files, LISTS_HAND_OVER, "tt", from, to));
}

void owed_put_part(catalogue *files, const char *store, uint64_t list, uint64_t part,
                   const void *members, size_t size)
{
    sqlite3_stmt *put = WRITE(files, LISTS_PUT, "tnn", store, list, part);
    sqlite3_bind_blob(put, 4, members, (int)size, SQLITE_STATIC);
    step(files, put);
    step(files, WRITE(files, LISTS_TRIM, "n", PARTS_KEPT));
}

size_t owed_get_part(catalogue *files, const char *store, uint64_t list, uint64_t part, void *to,
                     size_t capacity)
{
    sqlite3_stmt *rows = READ(files, LISTS_GET, "tnn", store, list, part);
    const void *members = step(files, rows) ? sqlite3_column_blob(rows, 0) : NULL;
    size_t size = members ? (size_t)sqlite3_column_bytes(rows, 0) : 0;
    if (!members || size > capacity)
        return 0;
    memcpy(to, members, size);
    return size;
}

void owed_remove_list(catalogue *files, const char *store, uint64_t list)
{
    step(files, WRITE(files, LISTS_REMOVE, "tn", store, list));
}
