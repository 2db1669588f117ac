#include "relay/store/worker.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "product/segment.h"
#include "relay/records/catalogue.h"
#include "relay/store/follow_up.h"
#include "relay/store/options.h"
#include "relay/store/review.h"
#include "relay/worker/consumer.h"
#include "relay/worker/runs.h"

#include <stdlib.h>

#define STRIDE (16 * MIB) /* of a large product, between looks at the signals */

typedef struct store {
    destination to;
    worker *self;
    char *owner, *catalogue;
    issuer *issuing;
    filer *files;
    review *aside;
    follow_up *after;
} store;

static int tend(destination *to)
{
    return review_step(((store *)to)->aside);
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
    options.owner = job->owner = name_owner(job);
    job->aside = review_new(job->self, &options);
    pq_status status = follow_up_start(job->self, &options, &job->after, error);
    return status == PQ_OK ? filer_open(&options, &job->files, error) : status;
}

static void report_gap(void *self, const pq_gap *gap)
{
    worker_report_gap(self, gap);
}

static bool must_stop(void *self)
{
    return worker_check(self) == WORKER_STOP;
}

static assembler *open_assembler(worker *self)
{
    const char *layout = self->line->store.layout;
    char *owner = runs_owner(self->queue, self->line->cursor);
    assembler *runs = assembler_new(&(assembler_options){.directory = self->line->store.directory,
                                                         .owner = owner,
                                                         .layout = layout ? layout : "%id",
                                                         .report_gap = report_gap,
                                                         .must_stop = must_stop,
                                                         .is_filed = review_is_filed,
                                                         .context = self});
    free(owner);
    return runs;
}

pq_status store_run(worker *self, pq_error *error)
{
    store job = {.self = self};
    pq_status status = open_filer(&job, error);
    if (status == PQ_OK) {
        job.to = (destination){take,  is_full, start_sync,           finish_sync,
                               sweep, tend,    open_assembler(self), filer_fd(job.files)};
        status = consumer_run(self, &job.to, error);
    }
    filer_close(job.files);
    assembler_free(job.to.runs);
    follow_up_stop(job.after);
    review_free(job.aside);
    issuer_free(job.issuing);
    free(job.catalogue);
    free(job.owner);
    return status;
}
