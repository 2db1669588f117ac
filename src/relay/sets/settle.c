#include "relay/sets/settle.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/common/log.h"
#include "relay/common/set_list.h"
#include "relay/config/config.h"
#include "relay/filing/medium/shelf.h"
#include "relay/records/owed.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct settling {
    const filer_options *options;
    set_archive in;
    bool mirror_is_whole, has_filed;
    sets_report *report;
} settling;

static pq_status file_marker(const settling *job, const pq_info *info, const char *path,
                             pq_error *error)
{
    filer_options options = *job->options;
    char *owner = must_format("sets %d %s", gettid(), options.owner);
    options.owner = owner;
    options.sets_are_whole = true;
    filer *files = NULL;
    pq_status status = filer_open(&options, &files, error);
    char *whole = must_format("%s/%s", options.directory, path);
    if (status == PQ_OK)
        status = options.remote ? filer_begin(files, info, error)
                                : filer_adopt(files, info, whole, error);
    if (status == PQ_OK && options.remote)
        status = filer_copy(files, path, error);
    free(whole);
    if (status == PQ_OK)
        status = filer_flush(files, error);
    filer_close(files);
    free(owner);
    return status;
}

static bool was_deleted(const filer_options *options, const char *path)
{
    shelf in = {options->directory, options->remote};
    return shelf_stat(in, path, &(struct stat){0}) == ENOENT &&
           shelf_is_there(in, options->catalogue);
}

static bool remove_marker(const filer_options *options, const char *path)
{
    if (options->remote)
        return object_delete(options->remote, path);
    char *whole = must_format("%s/%s", options->directory, path);
    unlink(whole);
    free(whole);
    return true;
}

static void forget(const settling *job, const catalogue_row *marker, const char *path)
{
    set_summary set;
    if (!remove_marker(job->options, path)) {
        job->report->waiting++;
        snprintf(job->report->shortfall, SHORTFALL_SIZE, "%.400s",
                 shelf_explain((shelf){.remote = job->options->remote}, errno).message);
        return;
    }
    owed_remove(job->in.rows, marker->key);
    if (set_summary_of(&marker->info, &set))
        owed_remove_list(job->in.rows, job->in.store, set.list);
}

/* False, with the shortfall, if it has to wait. */
static bool try_filing(settling *job, const owed *marker, const char *path, char *shortfall)
{
    const pq_info *info = &marker->file->info;
    bool vouched = job->mirror_is_whole && marker->kind == OWED_MIRRORED_MARKER;
    pq_error error;
    database_begin_reading(catalogue_database(job->in.rows));
    bool whole = members_are_filed(&job->in, info, vouched, shortfall);
    if (catalogue_commit(job->in.rows, NULL) != PQ_OK || !whole)
        return false;
    if (file_marker(job, info, path, &error) != PQ_OK) {
        snprintf(shortfall, SHORTFALL_SIZE, "%.120s cannot be filed: %.300s", info->id,
                 error.message);
        return false;
    }
    log_debug("the set of %s is whole", info->id);
    job->has_filed = true;
    return true;
}

static void note_waiting(sets_report *report, const owed *marker, const char *shortfall)
{
    if (!report->waiting++)
        text_copy(report->shortfall, sizeof report->shortfall, shortfall);
    if (marker->kind == OWED_MIRRORED_MARKER)
        text_copy(report->mirrored, sizeof report->mirrored, marker->file->info.id);
}

static void settle_each(settling *job)
{
    char shortfall[SHORTFALL_SIZE] = "";
    owed marker;
    *job->report = (sets_report){0};
    job->has_filed = false;
    for (int64_t key = 0; owed_next(job->in.rows, job->in.store, true, key, &marker);) {
        key = marker.file->key;
        const char *path = marker.file->path;
        if (was_deleted(job->options, path) || try_filing(job, &marker, path, shortfall))
            forget(job, marker.file, path);
        else
            note_waiting(job->report, &marker, shortfall);
        catalogue_commit(job->in.rows, NULL);
        free(marker.file);
    }
}

pq_status sets_settle(const filer_options *options, bool mirror_is_whole, sets_report *report,
                      pq_error *error)
{
    const config_line *line = options->line;
    settling job = {.options = options, .mirror_is_whole = mirror_is_whole, .report = report};
    *report = (sets_report){0};
    catalogue *rows;
    pq_status status = catalogue_open(options->catalogue, DATABASE_EXISTING, &rows, error);
    if (status != PQ_OK)
        return status == PQ_NOT_FOUND ? PQ_OK : status;
    selector *selection = NULL;
    if ((status = selector_add(&selection, line->feeds, line->pattern, NULL, 0, error)) == PQ_OK) {
        job.in = (set_archive){rows, line->cursor, selection, line->pattern != NULL};
        do /* one marker may be a member of another's set */
            settle_each(&job);
        while (job.has_filed && report->waiting);
        status = catalogue_commit(rows, error);
    }
    selector_free(selection);
    catalogue_close(rows);
    return status;
}
