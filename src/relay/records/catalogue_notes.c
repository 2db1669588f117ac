/* What a catalogue notes besides its rows: files given up, named values, manifests' lines. */
#include "relay/records/catalogue_schema.h"

#include "base/alloc.h"

/* Hashes keep these rows small, since they are never deleted. 0: it has no origin. */
static int64_t source_number(const pq_info *info)
{
    int64_t feed = number_for(info->feed, info->feed_mask);
    return *info->origin ? (int32_t)number_for(info->origin, feed) | 1 : 0;
}

void catalogue_forget(catalogue *files, const pq_info *info)
{
    database_change(files->file, FORGET, "nnnn", number_for(info->id, 0), source_number(info),
                    info->version, (int64_t)info->checksum);
}

bool catalogue_has_forgotten(catalogue *files, const pq_info *info)
{
    return database_number(files->file,
                           database_read(files->file, FORGOTTEN, "nnnn", number_for(info->id, 0),
                                         source_number(info), info->version,
                                         (int64_t)info->checksum),
                           false);
}

char *catalogue_text(catalogue *files, const char *name)
{
    sqlite3_stmt *rows = database_read(files->file, SETTING, "t", name);
    const char *text =
        database_step(files->file, rows) ? (const char *)sqlite3_column_text(rows, 0) : NULL;
    char *copy = text ? must_copy(text) : NULL;
    sqlite3_reset(rows);
    return copy;
}

int64_t catalogue_number(catalogue *files, const char *name)
{
    return database_number(files->file, database_read(files->file, SETTING, "t", name), 0);
}

void catalogue_set_text(catalogue *files, const char *name, const char *text)
{
    database_change(files->file, SET, "tt", name, text);
}

void catalogue_set_number(catalogue *files, const char *name, int64_t number)
{
    database_change(files->file, SET, "tn", name, number);
}

int64_t catalogue_line(catalogue *files, const char *manifest, const char *name)
{
    return database_number(
        files->file, database_read(files->file, LINE, "nt", number_for(manifest, 0), name), -1);
}

void catalogue_set_line(catalogue *files, const char *manifest, const char *name, int64_t offset)
{
    database_change(files->file, SET_LINE, "ntn", number_for(manifest, 0), name, offset);
}

void catalogue_forget_lines(catalogue *files, const char *manifest)
{
    database_change(files->file, FORGET_LINES, "n", number_for(manifest, 0));
}
