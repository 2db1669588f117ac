#include "relay/records/owed.h"

#include "base/alloc.h"
#include "product/description.h"
#include "relay/common/set_list.h"
#include "relay/records/catalogue_schema.h"

#include <string.h>

#define PARTS_KEPT (2 * (int64_t)SET_PARTS_MAX)

void owed_add(catalogue *files, const char *store, owed_kind kind, const char *path,
              const pq_info *info)
{
    char description[DESCRIPTION_MAX];
    database_change(files->file, OWED_ADD, "tntb", store, (int64_t)kind, path, description,
                    description_encode(info, description));
}

bool owed_next(catalogue *files, const char *store, bool markers, int64_t key, owed *next)
{
    sqlite3_stmt *rows = database_read(files->file, OWED_NEXT, "tnn", store, (int64_t)markers, key);
    if (!database_step(files->file, rows))
        return false;
    catalogue_row row = {.key = sqlite3_column_int64(rows, 0),
                         .path = (const char *)sqlite3_column_text(rows, 2)};
    const void *description = sqlite3_column_blob(rows, 3);
    bool sound = row.path &&
                 description_decode(description, (size_t)sqlite3_column_bytes(rows, 3), &row.info);
    if (sound)
        *next = (owed){(owed_kind)sqlite3_column_int(rows, 1), catalogue_row_copy(&row)};
    else
        database_fail_as_damaged(files->file);
    sqlite3_reset(rows);
    return sound;
}

uint64_t owed_count_commands(catalogue *files, const char *store)
{
    return (uint64_t)database_number(files->file,
                                     database_read(files->file, OWED_COUNT, "t", store), 0);
}

void owed_remove(catalogue *files, int64_t key)
{
    database_change(files->file, OWED_REMOVE, "n", key);
}

void owed_remove_kind(catalogue *files, const char *store, owed_kind kind)
{
    database_change(files->file, OWED_REMOVE_KIND, "tn", store, (int64_t)kind);
}

char *owed_next_store(catalogue *files, const char *store)
{
    sqlite3_stmt *rows = database_read(files->file, OWED_NEXT_STORE, "t", store);
    const char *name =
        database_step(files->file, rows) ? (const char *)sqlite3_column_text(rows, 0) : NULL;
    return name ? must_copy(name) : NULL;
}

void owed_hand_over(catalogue *files, const char *from, const char *to)
{
    database_change(files->file, OWED_HAND_OVER, "tt", from, to);
    database_change(files->file, LISTS_HAND_OVER, "tt", from, to);
}

void owed_put_part(catalogue *files, const char *store, uint64_t list, uint64_t part,
                   const void *members, size_t size)
{
    database_change(files->file, LISTS_PUT, "tnnb", store, list, part, members, size);
    database_change(files->file, LISTS_TRIM, "n", PARTS_KEPT);
}

size_t owed_get_part(catalogue *files, const char *store, uint64_t list, uint64_t part, void *to,
                     size_t capacity)
{
    sqlite3_stmt *rows = database_read(files->file, LISTS_GET, "tnn", store, list, part);
    const void *members = database_step(files->file, rows) ? sqlite3_column_blob(rows, 0) : NULL;
    size_t size = members ? (size_t)sqlite3_column_bytes(rows, 0) : 0;
    if (!members || size > capacity)
        return 0;
    memcpy(to, members, size);
    return size;
}

void owed_remove_list(catalogue *files, const char *store, uint64_t list)
{
    database_change(files->file, LISTS_REMOVE, "tn", store, list);
}
