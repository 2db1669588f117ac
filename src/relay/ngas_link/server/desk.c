#include "relay/ngas_link/server/desk.h"

#include "base/alloc.h"
#include "base/io.h"
#include "relay/common/log.h"
#include "relay/filing/dot_object.h"

#include <inttypes.h>
#include <stdlib.h>

#define PATIENCE MINUTE
#define START_OF_2020 (18262 * DAY)

void desk_close(desk *at)
{
    if (!at)
        return;
    for (size_t i = 0; i < at->count; i++) {
        catalogue_close(at->catalogues[i].rows);
        free(at->catalogues[i].directory);
    }
    database_close(at->index);
    free(at->catalogues);
    free(at);
}

static struct desk_catalogue *place_of(desk *at, const char *directory)
{
    for (size_t i = 0; i < at->count; i++)
        if (!strcmp(at->catalogues[i].directory, directory))
            return &at->catalogues[i];
    at->catalogues = must_resize(at->catalogues, at->count + 1, sizeof *at->catalogues);
    at->catalogues[at->count] = (struct desk_catalogue){.directory = must_copy(directory)};
    return &at->catalogues[at->count++];
}

catalogue *desk_catalogue(desk *at, const config_line *store)
{
    struct desk_catalogue *place = place_of(at, store->store.directory);
    if (place->is_in_use)
        return place->rows;
    place->is_in_use = true;
    if (place->rows && !database_has_moved(catalogue_database(place->rows)))
        return place->rows;
    catalogue_close(place->rows);
    place->rows = NULL;
    pq_error error;
    char *path = catalogue_path(at->server->queue_path, place->directory);
    pq_status status = catalogue_open(path, DATABASE_EXISTING, &place->rows, &error);
    if (status != PQ_OK && status != PQ_NOT_FOUND)
        at->failure = error;
    free(path);
    return place->rows;
}

database *desk_write(desk *at)
{
    if (!at->is_writing)
        pthread_mutex_lock(&at->server->numbering);
    at->is_writing = true;
    return at->index;
}

static bool has_lost_catalogue(desk *at, const config_line *store)
{
    char *path = catalogue_path(at->server->queue_path, store->store.directory);
    /* It is listed only once it has its id, so that is asked first. */
    bucket *remote = bucket_open(&store->store);
    bool listed = dot_file_has_listed(store->store.directory, path) ||
                  (remote && dot_object_has_listed(remote, path));
    bucket_close(remote);
    catalogue *rows = desk_catalogue(at, store);
    char *id = rows ? catalogue_text(rows, CATALOGUE_ARCHIVE) : NULL;
    bool lost = listed && (!id || catalogue_number(rows, CATALOGUE_LOST));
    free(path);
    free(id);
    return lost;
}

/* If an archive's catalogue is lost, an index may have been too. Clients still hold its numbers,
 * and delete files by them, so no new upload may get one. */
static pq_status create_index(desk *at, const config *settings, pq_error *error)
{
    bool lost = false;
    for (size_t i = 0; i < settings->line_count; i++)
        lost |= config_is_archive(settings, &settings->lines[i]) &&
                has_lost_catalogue(at, &settings->lines[i]);
    pq_status status = ngas_index_open(settings->queue, DATABASE_CREATE, &at->index, error);
    if (status != PQ_OK)
        return status;
    if (lost) {
        int64_t first = (clock_wall() - START_OF_2020) / MINUTE;
        log_warn("version numbers may have been lost, so uploads' now start at %" PRId64, first);
        ngas_index_skip_to(at->index, first);
    }
    status = database_sync(at->index, error);
    sync_parent(settings->queue);
    return status;
}

static pq_status open_index(desk *at, const config *settings, pq_error *error)
{
    database_close(at->index);
    at->index = NULL;
    pthread_mutex_lock(&at->server->numbering);
    pq_status status = ngas_index_open(settings->queue, DATABASE_EXISTING, &at->index, error);
    if (status == PQ_NOT_FOUND)
        status = create_index(at, settings, error);
    pthread_mutex_unlock(&at->server->numbering);
    return status;
}

pq_status desk_take(ngas_server *server, const config *settings, desk **taken, pq_error *error)
{
    void *idle;
    if (!pool_take(&server->desks, PATIENCE, &idle))
        return error_set(error, PQ_BUSY, "the catalogues do not answer");
    desk *at = idle ? idle : must_alloc(1, sizeof *at);
    at->server = server;
    pq_status status =
        at->index && !database_has_moved(at->index) ? PQ_OK : open_index(at, settings, error);
    if (status == PQ_OK) {
        *taken = at;
    } else {
        desk_close(at);
        pool_give(&server->desks, NULL);
    }
    return status;
}

pq_status desk_give(desk *at, pq_error *error)
{
    ngas_server *server = at->server;
    for (struct desk_catalogue *place = at->catalogues; place < at->catalogues + at->count;
         place++) {
        if (place->is_in_use && place->rows)
            catalogue_commit(place->rows, &at->failure);
        place->is_in_use = false;
    }
    (at->is_writing ? database_sync : database_commit)(at->index, &at->failure);
    bool was_writing = at->is_writing;
    at->is_writing = false;
    pq_status status = at->failure.status;
    if (status != PQ_OK) {
        *error = at->failure;
        desk_close(at);
    }
    if (was_writing)
        pthread_mutex_unlock(&server->numbering);
    pool_give(&server->desks, status == PQ_OK ? at : NULL);
    return status;
}
