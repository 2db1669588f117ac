/* Finding some text in the catalogue's ids, by a summary of each block of rows. */
#include "relay/records/catalogue_schema.h"

#include "relay/records/id_summary.h"

/* A block is this many keys. Its summary stays true, since a key's id never changes. */
enum { BLOCK_KEYS = 1024, PRUNE_EVERY = 1024 };

/* The first block, from this one down, that no summary rules out. */
static int64_t block_to_search(catalogue *files, int64_t block, const char *text)
{
    sqlite3_stmt *rows = database_read(files->file, SUMMARIES, "n", block);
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
    while ((last = database_number(files->file, database_read(files->file, KEY_BELOW, "n", start),
                                   0)) > 0) {
        start = block_to_search(files, last / BLOCK_KEYS, text) * BLOCK_KEYS;
        if (!catalogue_visit(
                files,
                database_read(files->file, SEARCH, "nnt", start, start + (BLOCK_KEYS - 1), text),
                visit, context))
            break;
    }
}

static void summarise(catalogue *files, int64_t block)
{
    id_summary summary = {0};
    sqlite3_stmt *ids =
        database_read(files->file, IDS, "nn", block * BLOCK_KEYS, (block + 1) * BLOCK_KEYS);
    while (database_step(files->file, ids)) {
        const char *id = (const char *)sqlite3_column_text(ids, 0);
        id_summary_add(&summary, id ? id : "");
    }
    if (block % PRUNE_EVERY == 0)
        database_change(files->file, PRUNE_SUMMARIES, "n", (int64_t)BLOCK_KEYS);
    database_change(files->file, PUT_SUMMARY, "nb", block, &summary, sizeof summary);
}

/* No row can join the blocks before this key's any more. */
void catalogue_summarise_before(catalogue *files, int64_t key)
{
    if (files->block == key / BLOCK_KEYS)
        return;
    files->block = key / BLOCK_KEYS;
    for (int64_t block =
             database_number(files->file, database_read(files->file, LAST_SUMMARY, ""), -1) + 1;
         block < files->block && database_status(files->file, NULL) == PQ_OK; block++)
        summarise(files, block);
}
