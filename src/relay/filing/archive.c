#include "relay/filing/archive.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/filing/choose.h"
#include "relay/filing/dot_file.h"
#include "relay/filing/dot_object.h"
#include "relay/filing/manifest.h"
#include "relay/filing/medium/medium.h"
#include "relay/filing/medium/object_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct archive {
    const filer_options *options;
    catalogue *rows;
    uint8_t id[ARCHIVE_ID_SIZE];
    bool is_settled, has_warned;
    bool is_in_bucket; /* the bucket's own dot file lists the catalogue */
};

archive *archive_new(const filer_options *options)
{
    archive *place = must_alloc(1, sizeof *place);
    place->options = options;
    return place;
}

static void close_catalogue(archive *place)
{
    catalogue_close(place->rows);
    place->rows = NULL;
}

void archive_free(archive *place)
{
    close_catalogue(place);
    free(place);
}

/* The id is the dot file's, so that relays which share a folder count as one archive. The catalogue
 * is durable before the dot file lists it, so a listed one that knows no id has been lost. */
static pq_status settle_id(archive *place, int dot_fd, const dot_file *dot, const char *given,
                           pq_error *error)
{
    const filer_options *options = place->options;
    char *known = catalogue_text(place->rows, CATALOGUE_ARCHIVE), id[sizeof dot->id];
    if (!hex_decode(place->id, ARCHIVE_ID_SIZE, given) &&
        !(known && hex_decode(place->id, ARCHIVE_ID_SIZE, known)))
        random_fill(place->id, ARCHIVE_ID_SIZE);
    hex_encode(id, place->id, ARCHIVE_ID_SIZE);
    bool listed = dot_file_lists(dot, options->catalogue),
         lost = (listed || place->is_in_bucket) && !known;
    bool changed = !place->is_settled || !known || strcmp(known, id) != 0;
    free(known);
    if (changed) {
        catalogue_set_text(place->rows, CATALOGUE_ARCHIVE, id);
        catalogue_set_text(place->rows, CATALOGUE_DIRECTORY, options->directory);
        catalogue_set_text(place->rows, CATALOGUE_RELAY, options->relay);
        catalogue_set_text(place->rows, CATALOGUE_QUEUE, options->queue);
        if (lost)
            catalogue_set_number(place->rows, CATALOGUE_LOST, clock_wall());
        pq_status status = database_sync(catalogue_database(place->rows), error);
        if (status != PQ_OK)
            return status;
        sync_parent(options->catalogue);
        place->is_settled = true;
    }
    if (lost)
        log_warn("the catalogue %s was lost, so a new one is begun; pqrelay audit --adopt lists "
                 "the earlier files in it",
                 options->catalogue);
    if ((listed && *dot->id) || (dot_fd >= 0 && dot_file_add(dot_fd, dot, id, options->catalogue)))
        return PQ_OK;
    if (!place->has_warned)
        log_warn("cannot write %s/" DOT_FILE ", so scour cannot tell the catalogue what it deletes",
                 options->directory);
    place->has_warned = true;
    return PQ_OK;
}

static pq_status join(archive *place, const char *folder, pq_error *error)
{
    const filer_options *options = place->options;
    dot_file dot;
    dot_file_read(folder, &dot);
    int dot_fd = -1;
    if (!*dot.id || !dot_file_lists(&dot, options->catalogue)) {
        if (options->remote)
            mkdir(folder, 0777);
        dot_fd = dot_file_lock(folder, true);
        dot_file_free(&dot);
        dot_file_read(folder, &dot);
    }
    char id[sizeof dot.id];
    memcpy(id, dot.id, sizeof id);
    if (options->remote && place->is_settled)
        hex_encode(id, place->id, ARCHIVE_ID_SIZE);
    pq_status status =
        options->remote && !place->is_settled &&
                !dot_object_join(options->remote, options->catalogue, id, &place->is_in_bucket)
            ? error_system(error, "cannot file in %s", options->directory)
            : settle_id(place, dot_fd, &dot, id, error);
    dot_file_free(&dot);
    close_quietly(dot_fd);
    if (status == PQ_OK && options->remote && !place->is_in_bucket &&
        !(place->is_in_bucket = dot_object_add(options->remote, options->catalogue)))
        return error_system(error, "cannot file in %s", options->directory);
    return status;
}

static pq_status open_catalogue(archive *place, pq_error *error)
{
    const filer_options *options = place->options;
    if (place->rows && options->catalogue && database_has_moved(catalogue_database(place->rows)))
        close_catalogue(place);
    pq_status status =
        place->rows ? PQ_OK
                    : catalogue_open(options->catalogue, DATABASE_CREATE, &place->rows, error);
    if (status != PQ_OK || !options->catalogue)
        return status;
    char *folder = dot_file_folder(options->directory, options->catalogue);
    status = join(place, folder, error);
    free(folder);
    return status;
}

pq_status archive_prepare(const filer_options *options, pq_error *error)
{
    archive *place = archive_new(options);
    pq_status status = open_catalogue(place, error);
    archive_free(place);
    if (status != PQ_OK)
        bucket_explain(options->remote, error);
    return status;
}

/* So that a power cut brings back no rejected file without its row. */
static void sync_discards(const group *files)
{
    char *inside = must_format("%s/" REJECTED_FOLDER "/file", files->directory);
    if (!sync_parent(inside)) {
        inside[path_folder_length(inside)] = '\0';
        sync_parent(inside);
    }
    free(inside);
}

static bool place_file(const chooser *with, group_file *file)
{
    database *store = catalogue_database(with->rows);
    return database_status(store, NULL) == PQ_OK && choose_place(with, file) &&
           database_status(store, NULL) == PQ_OK;
}

/* Clearing an upload away waits for the store, so it leaves the lock. */
static bool tidy_after(const chooser *with, group_file *file)
{
    if (file->object) {
        pthread_mutex_unlock(with->lock);
        object_file_finish(file);
        pthread_mutex_lock(with->lock);
    }
    return choose_discards(with, file);
}

static pq_status name_and_record(archive *place, const chooser *with, pq_error *error)
{
    const filer_options *options = place->options;
    database *store = catalogue_database(place->rows);
    group *files = with->files;
    group_file *end = files->files + files->file_count;
    catalogue_lock(place->rows);
    const group_file *failed = with->does->each(with, place_file);
    if (database_status(store, error) != PQ_OK)
        return database_status(store, NULL);
    if (failed)
        return error_system(error, "cannot file %s/%s", files->directory, failed->path);
    if (!group_sync_names(files))
        return error_system(error, "cannot sync the folders in %s", files->directory);
    if (options->manifest && !manifest_add(options->manifest, place->rows, files))
        return error_system(error, "cannot write %s", options->manifest);
    bool discards = false, needs_tidying = files->bytes > files->in_memory;
    for (const group_file *file = files->files; file < end; file++) {
        discards |= file->last_kept != 0;
        needs_tidying |= !options->remote || file->last_kept || file->replaces;
    }
    if (needs_tidying)
        with->does->each(with, tidy_after);
    for (const group_file *file = files->files; file < end; file++)
        choose_report(with, file);
    if (discards && !options->remote)
        sync_discards(files);
    return options->catalogue ? database_sync(store, error) : database_commit(store, error);
}

pq_status archive_publish(archive *place, group *files, pq_error *error)
{
    const filer_options *options = place->options;
    if (!files->file_count)
        return PQ_OK;
    if (!options->remote && !group_sync_contents(files))
        return error_system(error, "cannot sync the files in %s", files->directory);
    pq_status status = open_catalogue(place, error);
    int turn = -1;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const medium *does = options->remote ? &bucket_medium : &folder_medium;
    if (status == PQ_OK)
        status = name_and_record(
            place, &(chooser){does, files, place->rows, options, clock_wall(), &turn, &lock},
            error);
    if (status != PQ_OK) {
        bucket_explain(options->remote, error);
        close_catalogue(place);
    }
    close_quietly(turn);
    return status == PQ_OK && options->record
               ? options->record(options->context, place->id, files, error)
               : status;
}
