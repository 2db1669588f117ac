#include "relay/store/worker.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "product/segment.h"
#include "relay/filing/dot_file.h"
#include "relay/records/catalogue.h"
#include "relay/s3/bucket.h"
#include "relay/store/follow_up.h"
#include "relay/store/options.h"
#include "relay/store/review.h"
#include "relay/worker/consumer.h"
#include "relay/worker/runs.h"

#include <stdlib.h>
#include <sys/stat.h>

#define STRIDE (16 * MIB) /* of a large product, between looks at the signals */
#define SWEEP_EVERY (2 * SECOND)

typedef struct store {
    destination to;
    worker *self;
    char *owner, *catalogue;
    bucket *remote; /* NULL for a folder */
    int64_t sweep_due, working_since;
    issuer *issuing;
    filer *files;
    review *aside;
    follow_up *after;
} store;

/* An upload that nobody has open is abandoned once its product would have come again. */
static int sweep_uploads(store *job)
{
    if (!job->remote)
        return -1;
    int64_t now = clock_steady();
    if (!job->working_since || job->self->row->state == ROW_BLOCKED)
        job->working_since = now;
    if (now >= job->sweep_due && (!job->self->row->backlog || now - job->working_since > MINUTE)) {
        bool done = filer_sweep(job->files);
        job->sweep_due = clock_steady() + (done ? SWEEP_EVERY : MINUTE);
    }
    return (int)(SWEEP_EVERY / MILLISECOND);
}

static int tend(destination *to)
{
    store *job = (store *)to;
    unsigned for_review = (unsigned)review_step(job->aside),
             for_sweep = (unsigned)sweep_uploads(job);
    return (int)MIN(for_review, for_sweep); /* -1 is the longest */
}

static pq_status take_segment(store *job, const pq_product *product, pq_error *error)
{
    if (checksum_of(product->content, product->info.size) != product->info.checksum)
        return error_set(error, PQ_DAMAGED, "a segment of %s fails its checksum", product->info.id);
    assembled whole;
    pq_status status = assembler_take(job->to.runs, product, &whole, error);
    if (status == PQ_OK)
        return filer_adopt(job->files, &whole.info, whole.path, error);
    return status == PQ_AGAIN ? PQ_OK : status;
}

static pq_status take(destination *to, const pq_product *product, pq_error *error)
{
    store *job = (store *)to;
    if (pq_segment_of(&product->info, NULL))
        return take_segment(job, product, error);
    if (product_is_reserved(&product->info))
        return follow_up_take(job->after, product, error);
    assembler_pass(to->runs, product);
    pq_status status = filer_begin(job->files, &product->info, error);
    for (uint64_t done = 0, size; status == PQ_OK && done < product->info.size; done += size) {
        if (done && worker_check(job->self) == WORKER_STOP) {
            filer_abort(job->files);
            return PQ_INTERRUPTED;
        }
        const char *from = (const char *)product->content + done;
        size = MIN(product->info.size - done, STRIDE);
        status = filer_write(job->files, from, size, error);
    }
    return status == PQ_OK ? filer_end(job->files, error) : status;
}

static bool is_full(destination *to)
{
    return filer_is_full(((store *)to)->files);
}

static void start_sync(destination *to)
{
    filer_commit(((store *)to)->files);
}

static pq_status finish_sync(destination *to, bool wait, pq_error *error)
{
    store *job = (store *)to;
    filer_counts counts;
    pq_status status = filer_collect(job->files, wait, &counts, error);
    if (status != PQ_OK)
        return status;
    counter_row *row = job->self->row;
    row->products += counts.products;
    row->bytes += counts.bytes;
    row->failures += counts.rejected;
    row->stale += counts.stale;
    follow_up_note(job->after, &counts);
    review_note(job->aside, &counts);
    return PQ_OK;
}

static void sweep(destination *to)
{
    filer_sweep(((store *)to)->files);
}

/* Only one process can have a queue's cursor open. Containers may share a host name and a path,
 * but hardly a queue's id as well. */
static char *name_owner(const store *job)
{
    char id[2 * QUEUE_ID_SIZE + 1];
    hex_encode(id, pq_id(job->self->queue), QUEUE_ID_SIZE);
    return must_format("%s %s %s", job->self->config->queue, id, job->self->line->cursor);
}

static pq_status open_filer(store *job, pq_error *error)
{
    const worker *self = job->self;
    job->catalogue = catalogue_path(self->config->queue, self->line->store.directory);
    job->issuing = issuer_new(self->config, self->queue);
    filer_options options =
        store_filer_options(self->config, self->line, job->catalogue, job->issuing);
    options.remote = job->remote = bucket_open(&self->line->store);
    options.owner = job->owner = name_owner(job);
    job->aside = review_new(job->self, &options);
    pq_status status = follow_up_start(job->self, &options, &job->after, error);
    return status == PQ_OK ? filer_open(&options, &job->files, error) : status;
}

static void report_gap(void *job, const pq_gap *gap)
{
    worker_report_gap(((store *)job)->self, gap);
}

static bool must_stop(void *job)
{
    return worker_check(((store *)job)->self) == WORKER_STOP;
}

static bool is_filed(void *job, const pq_info *file)
{
    return review_is_filed(((store *)job)->aside, file);
}

static assembler *open_assembler(store *job)
{
    const worker *self = job->self;
    char *folder = dot_file_folder(self->line->store.directory, job->catalogue);
    if (job->remote)
        mkdir(folder, 0777);
    const char *layout = self->line->store.layout;
    char *owner = runs_owner(self->queue, self->line->cursor);
    assembler *runs = assembler_new(&(assembler_options){.directory = folder,
                                                         .remote = job->remote,
                                                         .owner = owner,
                                                         .layout = layout ? layout : "%id",
                                                         .report_gap = report_gap,
                                                         .must_stop = must_stop,
                                                         .is_filed = is_filed,
                                                         .context = job});
    free(owner);
    free(folder);
    return runs;
}

pq_status store_run(worker *self, pq_error *error)
{
    store job = {.self = self};
    pq_status status = open_filer(&job, error);
    if (status == PQ_OK) {
        job.to = (destination){take,  is_full, start_sync,           finish_sync,
                               sweep, tend,    open_assembler(&job), .fd = filer_fd(job.files)};
        status = consumer_run(self, &job.to, error);
    }
    filer_close(job.files);
    assembler_free(job.to.runs);
    follow_up_stop(job.after);
    review_free(job.aside);
    issuer_free(job.issuing);
    bucket_close(job.remote);
    free(job.catalogue);
    free(job.owner);
    return status;
}
