#include "relay/store/review.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "product/selector.h"
#include "relay/common/log.h"
#include "relay/common/parallel.h"
#include "relay/common/path_template.h"
#include "relay/filing/amend.h"
#include "relay/filing/aside.h"
#include "relay/filing/medium/shelf.h"
#include "relay/store/issuer.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#define PASS_EVERY (2 * SECOND)
#define CONFLICT_SHOWN (7 * DAY)
enum { BATCH = 1024, BUCKET_BATCH = 32, IDLE_SHARE = 20 };

static const catalogue_state states[] = {CATALOGUE_WAITING, CATALOGUE_REJECTED, CATALOGUE_CONFLICT};

struct review {
    worker *self;
    filer_options options;
    char *owner;
    selector *selection; /* another STORE may share the catalogue */
    issuer *issuing;
    filer *files; /* only during a batch */
    size_t state; /* with `key`, how far the pass has come */
    int64_t key, due;
    bool is_needed, has_filed;
    bool has_passed; /* once is enough for a key that a store has refused */
};

static shelf shelf_of(const review *job)
{
    return (shelf){job->options.directory, job->options.remote};
}

review *review_new(worker *self, const filer_options *options)
{
    review *job = must_alloc(1, sizeof *job);
    *job = (review){.self = self,
                    .options = *options,
                    .issuing = issuer_new(self->config, self->queue),
                    .is_needed = true};
    job->options.owner = job->owner = must_format("review %s", options->owner);
    job->options.context = job->issuing;
    job->options.in_place_only = true;
    selector_add(&job->selection, self->line->feeds, self->line->pattern, NULL, 0, NULL);
    return job;
}

void review_free(review *job)
{
    issuer_free(job->issuing);
    selector_free(job->selection);
    free(job->owner);
    free(job);
}

void review_note(review *job, const filer_counts *counts)
{
    job->is_needed |= counts->products > 0;
    if ((counts->rejected && !job->self->row->rejected && !job->self->row->files_waiting) ||
        (counts->conflicts && !job->self->row->conflicts))
        job->due = 0;
}

/* As any product is, so it is verified, and meets whatever has its path by now. Being filed removes
 * its rejected copy. */
static void file_again(review *job, const catalogue_row *row)
{
    pq_error error;
    pq_status status = job->files ? PQ_OK : filer_open(&job->options, &job->files, &error);
    if (status == PQ_OK)
        status = filer_begin(job->files, &row->info, &error);
    if (status == PQ_OK)
        status = filer_copy(job->files, row->path, &error);
    if (status == PQ_OK && (status = filer_pace(job->files, &error)) == PQ_OK)
        job->has_filed = true;
    else if (status != PQ_BUSY)
        log_warn("cannot move %s/%s into place: %s", job->options.directory, row->path,
                 error.message);
    if (status != PQ_OK && row->state == CATALOGUE_WAITING) {
        char *text = must_format("%.250s (%.200s)", row->info.id, error.message);
        counters_set_awaited(job->self->row, text);
        free(text);
    }
}

static void finish_filing(review *job)
{
    pq_error error;
    if (job->has_filed && filer_flush(job->files, &error) != PQ_OK)
        log_warn("cannot move rejected files into place: %s", error.message);
    if (job->files && filer_placed(job->files))
        log_info("rejected files have moved into place");
    job->has_filed = job->files && filer_placed(job->files);
    filer_close(job->files);
    job->files = NULL;
}

typedef struct search {
    shelf in;
    const catalogue_list *batch;
    bool gone[BATCH];
} search;

static void look_for(void *context, size_t index)
{
    search *run = context;
    run->gone[index] =
        shelf_stat(run->in, run->batch->rows[index]->path, &(struct stat){0}) == ENOENT;
}

static void look_for_all(const review *job, search *run)
{
    bool any_gone = false;
    if (run->in.remote)
        parallel_run(&(parallel_job){run->batch->count, BUCKET_BATCH, look_for, .context = run});
    for (size_t i = 0; i < run->batch->count && worker_check(job->self) != WORKER_STOP; i++) {
        if (!run->in.remote)
            look_for(run, i);
        any_gone |= run->gone[i];
    }
    if (any_gone && !shelf_is_there(run->in, job->options.catalogue))
        memset(run->gone, 0, sizeof run->gone);
}

/* True at the end of a pass. */
static bool review_batch(review *job, amender *records)
{
    catalogue_list batch = {.most = job->options.remote ? BUCKET_BATCH : BATCH};
    catalogue_in_state(records->files, states[job->state], job->key, catalogue_list_add, &batch);
    search run = {shelf_of(job), .batch = &batch};
    look_for_all(job, &run);
    for (size_t i = 0; i < batch.count && worker_check(job->self) != WORKER_STOP; i++) {
        const catalogue_row *row = batch.rows[i];
        if (!run.gone[i] && row->state != CATALOGUE_CONFLICT &&
            !(run.in.remote && job->has_passed) && selector_matches(job->selection, &row->info))
            file_again(job, row);
    }
    finish_filing(job); /* first, since its thread needs the catalogue's lock */
    for (size_t i = 0; i < batch.count; i++)
        if (run.gone[i] && amend_remove(records, batch.rows[i]) && !run.in.remote)
            aside_remove(job->options.directory, batch.rows[i]);
    amend_commit(records, NULL);
    job->key = batch.count == batch.most ? batch.rows[batch.most - 1]->key : 0;
    catalogue_list_clear(&batch);
    if (!job->key)
        job->state = (job->state + 1) % COUNT_OF(states);
    job->has_passed |= !job->key && !job->state;
    return !job->key && !job->state;
}

/* Some may have no row: release 1 kept none. */
static uint64_t count_rejected(const char *directory)
{
    char *path = must_format("%s/" REJECTED_FOLDER, directory);
    DIR *folder = opendir(path);
    free(path);
    uint64_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static void set_gauges(review *job, catalogue *rows, bool lost)
{
    counter_row *row = job->self->row;
    uint64_t aside = !job->options.remote ? count_rejected(job->options.directory)
                     : rows               ? catalogue_count(rows, CATALOGUE_REJECTED, 0)
                                          : 0;
    uint64_t waiting = rows ? catalogue_count(rows, CATALOGUE_WAITING, 0) : 0;
    row->files_waiting = waiting = MIN(waiting, aside);
    row->rejected = aside - waiting;
    row->conflicts =
        rows ? catalogue_count(rows, CATALOGUE_CONFLICT, clock_wall() - CONFLICT_SHOWN) : 0;
    row->catalogue_lost = lost || (rows && (catalogue_number(rows, CATALOGUE_LOST) ||
                                            catalogue_commit(rows, NULL) == PQ_DAMAGED));
    job->is_needed = aside || row->conflicts || row->catalogue_lost;
    if (!waiting)
        counters_set_awaited(row, "");
}

/* Without its dot file the archive may be unmounted, and then no file is taken for gone. */
static void review_some(review *job)
{
    int64_t began = clock_steady();
    bool listed = dot_file_has_listed(job->options.directory, job->options.catalogue), ended = true;
    catalogue *rows = NULL;
    pq_status status = catalogue_open(job->options.catalogue, DATABASE_EXISTING, &rows, NULL);
    amender records = rows ? amend_open(rows) : (amender){0};
    job->has_filed = false;
    if (rows && listed)
        do
            ended = review_batch(job, &records);
        while (!ended && !job->key && !job->has_filed);
    set_gauges(job, rows, status == PQ_DAMAGED || (status == PQ_NOT_FOUND && listed));
    amend_close(&records);
    int64_t now = clock_steady(), pause = (now - began) * (job->has_filed ? 1 : IDLE_SHARE);
    job->due = now + (ended ? PASS_EVERY : MIN(pause, PASS_EVERY));
}

int review_step(review *job)
{
    if (clock_steady() >= job->due)
        review_some(job);
    return job->is_needed ? (int)(MAX(job->due - clock_steady(), 0) / MILLISECOND) + 1 : -1;
}

bool review_is_filed(const review *job, const pq_info *file)
{
    catalogue *rows = NULL;
    catalogue_list versions = {0};
    if (catalogue_open(job->options.catalogue, DATABASE_EXISTING, &rows, NULL) == PQ_OK)
        catalogue_versions(rows, file, false, catalogue_list_add, &versions);
    bool found = false;
    for (size_t i = 0; i < versions.count; i++) {
        const catalogue_row *row = versions.rows[i];
        struct stat status;
        found |= row->state == CATALOGUE_OK && row->info.version >= file->version &&
                 row->info.created >= file->created &&
                 shelf_stat(shelf_of(job), row->path, &status) == 0 &&
                 aside_is_as_filed(&status, row);
    }
    catalogue_list_clear(&versions);
    catalogue_close(rows);
    return found;
}
