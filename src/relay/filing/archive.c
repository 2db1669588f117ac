#include "relay/filing/archive.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/filing/choose.h"
#include "relay/filing/dot_file.h"
#include "relay/filing/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

struct archive {
    const filer_options *options;
    catalogue *rows;
    uint8_t id[ARCHIVE_ID_SIZE];
    bool is_settled, has_warned;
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
static pq_status settle_id(archive *place, int dot_fd, const dot_file *dot, pq_error *error)
{
    const filer_options *options = place->options;
    char *known = catalogue_text(place->rows, CATALOGUE_ARCHIVE), id[sizeof dot->id];
    if (!hex_decode(place->id, ARCHIVE_ID_SIZE, dot->id) &&
        !(known && hex_decode(place->id, ARCHIVE_ID_SIZE, known)) &&
        getrandom(place->id, ARCHIVE_ID_SIZE, 0) != ARCHIVE_ID_SIZE) {
        free(known);
        return error_system(error, "cannot make an id for %s", options->directory);
    }
    hex_encode(id, place->id, ARCHIVE_ID_SIZE);
    bool listed = dot_file_lists(dot, options->catalogue), lost = listed && !known;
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
    dot_file dot;
    dot_file_read(options->directory, &dot);
    int dot_fd = -1;
    if (!*dot.id || !dot_file_lists(&dot, options->catalogue)) {
        dot_fd = dot_file_lock(options->directory, true);
        dot_file_free(&dot);
        dot_file_read(options->directory, &dot);
    }
    status = settle_id(place, dot_fd, &dot, error);
    dot_file_free(&dot);
    if (dot_fd >= 0)
        close(dot_fd);
    return status;
}

pq_status archive_prepare(const filer_options *options, pq_error *error)
{
    archive *place = archive_new(options);
    pq_status status = open_catalogue(place, error);
    archive_free(place);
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

static pq_status name_and_record(archive *place, const chooser *with, pq_error *error)
{
    const filer_options *options = place->options;
    database *store = catalogue_database(place->rows);
    group *files = with->files;
    group_file *end = files->files + files->file_count;
    catalogue_lock(place->rows);
    for (group_file *file = files->files; file < end; file++) {
        bool placed = database_status(store, NULL) == PQ_OK && choose_place(with, file);
        if (database_status(store, error) != PQ_OK)
            return database_status(store, NULL);
        if (!placed)
            return error_system(error, "cannot file %s/%s", files->directory, file->path);
    }
    if (!group_sync_names(files))
        return error_system(error, "cannot sync the folders in %s", files->directory);
    if (options->manifest && !manifest_add(options->manifest, place->rows, files))
        return error_system(error, "cannot write %s", options->manifest);
    bool discards = false;
    for (group_file *file = files->files; file < end; file++) {
        choose_discards(with, file);
        discards |= file->last_kept != 0;
    }
    for (const group_file *file = files->files; file < end; file++)
        choose_report(with, file);
    if (discards)
        sync_discards(files);
    return options->catalogue ? database_sync(store, error) : database_commit(store, error);
}

pq_status archive_publish(archive *place, group *files, pq_error *error)
{
    const filer_options *options = place->options;
    if (!files->file_count)
        return PQ_OK;
    if (!group_sync_contents(files))
        return error_system(error, "cannot sync the files in %s", files->directory);
    pq_status status = open_catalogue(place, error);
    int turn = -1;
    if (status == PQ_OK)
        status = name_and_record(
            place, &(chooser){files, place->rows, options, clock_wall(), &turn}, error);
    if (status != PQ_OK)
        close_catalogue(place);
    if (turn >= 0)
        close(turn);
    return status == PQ_OK && options->record
               ? options->record(options->context, place->id, files, error)
               : status;
}
