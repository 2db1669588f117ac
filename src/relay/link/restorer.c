#include "relay/link/restorer.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "pq/arrival.h"
#include "pq/events.h"
#include "pq/inspect.h"
#include "product/description.h"
#include "product/segment.h"
#include "relay/common/path_template.h"
#include "relay/link/receipts/routes.h"
#include "relay/s3/object.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Where an archive should have a duplicate's file. */
typedef struct place {
    uint8_t signature[PQ_SIGNATURE_SIZE];
    bucket *remote;
    char *path; /* in that, if it is set */
    bool missing;
} place;

/* The thread may outlast its session, on a disk that hangs. Whichever lets go last frees this. */
typedef struct search {
    pthread_mutex_t lock;
    pq *queue; /* NULL once the restorer has let go */
    bool done;
    place *places;
    size_t count;
} search;

struct restorer {
    pq *queue;
    routes *table;
    search *last;
    uint8_t run[PQ_SIGNATURE_SIZE]; /* the last one that was renewed */
    uint64_t mask;                  /* for every run of this session */
};

static void free_search(search *job)
{
    for (size_t i = 0; i < job->count; i++) {
        bucket_close(job->places[i].remote);
        free(job->places[i].path);
    }
    free(job->places);
    pthread_mutex_destroy(&job->lock);
    free(job);
}

static void *look(void *argument)
{
    search *job = argument;
    object_status object;
    const bucket *silent = NULL;
    for (place *one = job->places; one < job->places + job->count; one++) {
        if (one->remote && one->remote == silent)
            continue;
        bool found = one->remote ? object_head(one->remote, one->path, &object)
                                 : lstat(one->path, &object.file) == 0;
        one->missing = !found && errno == ENOENT;
        silent = !found && errno == ECOMM ? one->remote : silent;
    }
    pthread_mutex_lock(&job->lock);
    job->done = true;
    bool wanted = job->queue;
    if (wanted)
        pq_events_signal(job->queue, PQ_EVENT_ROOM);
    pthread_mutex_unlock(&job->lock);
    if (!wanted)
        free_search(job);
    return NULL;
}

static bool is_done(search *job)
{
    pthread_mutex_lock(&job->lock);
    bool done = job->done;
    pthread_mutex_unlock(&job->lock);
    return done;
}

static void let_go(search *job)
{
    if (!job)
        return;
    pthread_mutex_lock(&job->lock);
    job->queue = NULL;
    bool done = job->done;
    pthread_mutex_unlock(&job->lock);
    if (done)
        free_search(job);
}

/* An archive that has yet to come to the original will file that. */
static void add_places(search *job, const routes *table, const pq_info *info,
                       const pq_cursor_state *cursors, size_t cursor_count)
{
    uint64_t seq = pq_seq_of(job->queue, info->signature);
    for (const route *way = table->all; way < table->all + table->count; way++) {
        if (way->kind != CONFIG_STORE || !selector_matches(way->selection, info))
            continue;
        const pq_cursor_state *cursor = route_cursor(way, cursors, cursor_count);
        char path[FILED_PATH_MAX];
        if (!cursor || seq > cursor->position.seq || path_template_expand(way->layout, info, path))
            continue;
        job->places = must_resize(job->places, job->count + 1, sizeof *job->places);
        place *one = &job->places[job->count++];
        *one =
            (place){.remote = bucket_share(way->remote),
                    .path = way->remote ? must_copy(path) : must_format("%s/%s", way->name, path)};
        memcpy(one->signature, info->signature, PQ_SIGNATURE_SIZE);
    }
}

/* What the queue's history has if a run of this file has come. */
static void name_run_of(const uint8_t *file, uint8_t name[PQ_SIGNATURE_SIZE])
{
    for (size_t i = 0; i < PQ_SIGNATURE_SIZE; i++)
        name[i] = (uint8_t)~file[i];
}

void restorer_note_runs(pq *queue, const usw_product *products, size_t count)
{
    for (const usw_product *one = products; one < products + count; one++) {
        if (!product_is_reserved(&one->info) || !product_is_counted(&one->info))
            continue;
        uint8_t name[PQ_SIGNATURE_SIZE];
        name_run_of(pq_segment_file(&one->info).signature, name);
        pq_remember(queue, name);
    }
}

/* Whether a file that is not known could be a duplicate all the same, segment by segment. */
static bool has_come_as_run(pq *queue, const pq_info *info)
{
    uint8_t name[1][PQ_SIGNATURE_SIZE];
    bool known = false;
    name_run_of(info->signature, name[0]);
    if (info->size > pq_limits_of(queue).max_product)
        pq_knows(queue, name, 1, &known, NULL);
    return known;
}

static pq_status list_places(search *job, const routes *table, const usw_product *products,
                             size_t count, pq_error *error)
{
    uint8_t signatures[USW_BATCH][PQ_SIGNATURE_SIZE];
    bool known[USW_BATCH] = {0};
    for (size_t i = 0; i < count; i++)
        memcpy(signatures[i], products[i].info.signature, PQ_SIGNATURE_SIZE);
    pq_cursor_state *cursors = NULL;
    size_t cursor_count = 0;
    pq_status status = pq_knows(job->queue, signatures, count, known, error);
    for (size_t i = 0; i < count && status == PQ_OK; i++) {
        const pq_info *info = &products[i].info;
        pq_segment segment;
        if (product_is_reserved(info)) /* a run's first segment decides for all */
            known[i] &= pq_segment_of(info, &segment) && !segment.offset;
        else
            known[i] = known[i] || has_come_as_run(job->queue, info);
        if (known[i] && !cursors)
            status = pq_cursor_list(job->queue, &cursors, &cursor_count, error);
        if (known[i] && status == PQ_OK)
            add_places(job, table, info, cursors, cursor_count);
    }
    free(cursors);
    return status;
}

/* A call that is made again has the same products, less those at the front that were taken. */
static bool covers(const search *earlier, const search *job)
{
    if (!earlier || earlier->count < job->count)
        return false;
    const place *tail = earlier->places + earlier->count - job->count;
    for (size_t i = 0; i < job->count; i++)
        if (memcmp(tail[i].signature, job->places[i].signature, PQ_SIGNATURE_SIZE) != 0)
            return false;
    return true;
}

pq_status restorer_check(restorer *self, const usw_product *products, size_t count, pq_error *error)
{
    if (self->last && !is_done(self->last))
        return error_set(error, PQ_BUSY, "an archive's disk has yet to answer");
    search *job = must_alloc(1, sizeof *job);
    pthread_mutex_init(&job->lock, NULL);
    job->queue = self->queue;
    pthread_t thread;
    pq_status status = list_places(job, self->table, products, count, error);
    if (status != PQ_OK || !job->count || covers(self->last, job) ||
        (status = thread_start(&thread, look, job, error)) != PQ_OK) {
        free_search(job);
        return status;
    }
    pthread_detach(thread);
    let_go(self->last);
    self->last = job;
    return error_set(error, PQ_BUSY, "an archive's disk has yet to answer");
}

static void *encode(const pq_info *info)
{
    void *description = must_alloc(1, description_size(info));
    description_encode(info, description);
    return description;
}

/* One mask on every link keeps the chain whole. */
static void *renew_segment(restorer *self, const pq_info *info, pq_segment segment, bool missing)
{
    if (missing)
        memcpy(self->run, segment.run, PQ_SIGNATURE_SIZE);
    if (memcmp(self->run, segment.run, PQ_SIGNATURE_SIZE) != 0)
        return NULL;
    pq_info renewed = *info, file = pq_segment_file(info);
    uint8_t *links[] = {renewed.signature, segment.run, segment.link, segment.previous};
    for (size_t i = 0; i < COUNT_OF(links) - !segment.offset; i++)
        store64(links[i], load64(links[i]) ^ self->mask);
    char attributes[PQ_ATTRIBUTES_MAX + SEGMENT_LINE_MAX];
    size_t length = segment_write_line(&segment, &file, attributes);
    text_copy(attributes + length, sizeof attributes - length, file.attributes);
    renewed.attributes = attributes;
    return encode(&renewed);
}

void *restorer_renew(restorer *self, const usw_product *product)
{
    const pq_info *info = &product->info;
    bool missing = false;
    for (size_t i = 0; self->last && i < self->last->count && !missing; i++)
        missing = self->last->places[i].missing &&
                  !memcmp(self->last->places[i].signature, info->signature, PQ_SIGNATURE_SIZE);
    pq_segment segment;
    if (pq_segment_of(info, &segment))
        return renew_segment(self, info, segment, missing);
    if (!missing)
        return NULL;
    pq_info renewed = *info;
    store64(renewed.signature,
            checksum_seeded(info->signature, PQ_SIGNATURE_SIZE, (uint64_t)clock_wall()));
    return encode(&renewed);
}

restorer *restorer_new(pq *queue, const config *settings)
{
    restorer *self = must_alloc(1, sizeof *self);
    *self =
        (restorer){.queue = queue, .table = routes_new(settings), .mask = (uint64_t)clock_wall()};
    return self;
}

void restorer_free(restorer *self)
{
    if (!self)
        return;
    let_go(self->last);
    routes_free(self->table);
    free(self);
}
