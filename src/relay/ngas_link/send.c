/* SEND: posts each file to an NGAS, in order, and moves the hold once that has taken it. A file
 * that was cut is first put together beside the queue. */
#include "relay/ngas_link/workers.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "pq/inspect.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/ngas_link/deliver.h"
#include "relay/records/ngas_index.h"
#include "relay/worker/consumer.h"
#include "relay/worker/runs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { TEND_EVERY_MS = 500 };
#define PING_WHEN_UP (30 * SECOND)
#define PING_WHEN_DOWN (3 * SECOND) /* longer than the consumer's pause */

typedef struct sender {
    destination to;
    worker *self;
    deliverer peer;
    database *index;
    ngas_subscription subscription;
    int64_t tried, tended;
    bool has_delivered, is_syncing;
} sender;

static pq_status read_subscription(sender *job, pq_error *error)
{
    if (job->index && database_has_moved(job->index)) {
        database_close(job->index);
        job->index = NULL;
    }
    pq_status status = job->index ? PQ_OK
                                  : ngas_index_open(job->self->config->queue, DATABASE_EXISTING,
                                                    &job->index, error);
    job->subscription = (ngas_subscription){0};
    if (status != PQ_OK)
        return status == PQ_NOT_FOUND ? PQ_OK : status;
    ngas_index_subscription(job->index, job->self->line->cursor, &job->subscription);
    if ((status = database_commit(job->index, error)) != PQ_OK) {
        database_close(job->index);
        job->index = NULL;
    } else if (job->subscription.is_paused) {
        status = error_set(error, PQ_BUSY, "it has unsubscribed; SUBSCRIBE again, with url=%.300s",
                           job->subscription.url);
    }
    return status;
}

static void note_up(const sender *job)
{
    counter_row *link = job->to.link;
    if (link->state == ROW_UP)
        return;
    log_info("connected, %s", link->held ? "held" : "not held");
    link->streams = 1;
    row_clear_error(link);
    row_set_state(link, ROW_UP);
}

static int tend(destination *to)
{
    sender *job = (sender *)to;
    int64_t now = clock_steady();
    if (now - job->tended < TEND_EVERY_MS * MILLISECOND / 2)
        return TEND_EVERY_MS;
    job->tended = now;
    pq_error error;
    bool is_up = to->link->state == ROW_UP;
    bool is_due = !job->tried || now - job->tried > (is_up ? PING_WHEN_UP : PING_WHEN_DOWN);
    pq_status status = is_up || is_due ? read_subscription(job, &error) : PQ_OK;
    if (status == PQ_OK && is_due && (status = deliver_ping(&job->peer, &error)) == PQ_OK)
        note_up(job);
    if (is_due)
        job->tried = clock_steady();
    if (status != PQ_OK && status != PQ_INTERRUPTED)
        consumer_note_down(to->link, &error);
    return TEND_EVERY_MS;
}

static pq_status give_up(sender *job, const pq_product *product, uint8_t reason, const char *why)
{
    log_warn("the NGAS cannot take %s: %s", product->info.id, why);
    pq_gap gap = {.count = 1, .from = product->inserted, .to = product->inserted, .reason = reason};
    text_copy(gap.feeds, sizeof gap.feeds, feed_show(&product->info).text);
    gap_identify(&gap, pq_id(job->self->queue), product->seq);
    worker_report_gap(job->self, &gap);
    job->to.link->gaps++;
    job->to.link->lost++;
    return PQ_GAP;
}

/* The sync saves the position, so that after a power cut only this file is in doubt. */
static pq_status send_file(sender *job, const pq_product *product, const call_body *body,
                           pq_error *error)
{
    const char *fault = deliver_fault(product->info.id, body->size);
    if (fault)
        return give_up(job, product, PQ_GAP_UNFIT, fault);
    pq_status status = read_subscription(job, error);
    if (status == PQ_OK && (status = pq_sync(job->self->queue, error)) == PQ_OK)
        status = deliver_file(&job->peer, &product->info, body, error);
    job->tried = clock_steady();
    if (status == PQ_GAP)
        return give_up(job, product, PQ_GAP_REFUSED, error->message);
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return status;
    note_up(job);
    job->has_delivered = true;
    job->to.link->duplicates += status == PQ_DUPLICATE;
    job->to.link->products++;
    job->to.link->bytes += body->size;
    return PQ_OK;
}

static pq_status take_segment(sender *job, const pq_product *product, pq_error *error)
{
    assembled whole;
    pq_status status = assembler_take(job->to.runs, product, &whole, error);
    if (status != PQ_OK)
        return status == PQ_AGAIN ? PQ_OK : status;
    call_body body = {.fd = open(whole.path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC),
                      .size = whole.info.size};
    if (body.fd < 0)
        return error_system(error, "cannot read %s", whole.path);
    status = send_file(job, product, &body, error);
    close(body.fd);
    return status;
}

static pq_status take(destination *to, const pq_product *product, pq_error *error)
{
    sender *job = (sender *)to;
    if (checksum_of(product->content, product->info.size) != product->info.checksum)
        return error_set(error, PQ_DAMAGED, "%s fails its checksum", product->info.id);
    if (pq_segment_of(&product->info, NULL))
        return take_segment(job, product, error);
    if (product_is_reserved(&product->info))
        return PQ_OK;
    return send_file(job, product, &(call_body){product->content, -1, product->info.size}, error);
}

static bool is_full(destination *to)
{
    return ((sender *)to)->has_delivered;
}

static void start_sync(destination *to)
{
    ((sender *)to)->has_delivered = false;
    ((sender *)to)->is_syncing = true;
}

static pq_status finish_sync(destination *to, bool wait, pq_error *error)
{
    sender *job = (sender *)to;
    (void)wait, (void)error;
    pq_status status = job->is_syncing ? PQ_OK : PQ_END;
    job->is_syncing = false;
    return status;
}

static void sweep(destination *to)
{
    (void)to;
}

static void report_gap(void *self, const pq_gap *gap)
{
    worker_report_gap(self, gap);
}

static bool must_stop(void *self)
{
    return worker_check(self) == WORKER_STOP;
}

static assembler *open_assembler(worker *self, const char *directory)
{
    char *owner = runs_owner(self->queue, self->line->cursor);
    assembler *runs = assembler_new(&(assembler_options){.directory = directory,
                                                         .owner = owner,
                                                         .report_gap = report_gap,
                                                         .must_stop = must_stop,
                                                         .context = self});
    free(owner);
    return runs;
}

pq_status ngas_send_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    char *beside_queue = path_folder_of(self->config->queue);
    if (!beside_queue)
        return error_system(error, "cannot find the folder of %s", self->config->queue);
    sender job = {.self = self, .peer = {.target = job.subscription.target, .is_unsure = true}};
    job.to = (destination){
        take,    is_full, start_sync, finish_sync, sweep, tend, open_assembler(self, beside_queue),
        .fd = -1};
    free(beside_queue);
    job.to.link = counters_claim(self->counters, ROW_LINK_OUT, line->link.name,
                                 endpoint_show(&line->link.peer).text, true);
    job.to.link->held = line->hold.held;
    pq_status status = call_open(self, job.to.link, &job.peer.caller, error);
    if (status == PQ_OK)
        status = consumer_run(self, &job.to, error);
    call_close(job.peer.caller);
    assembler_free(job.to.runs);
    database_close(job.index);
    return status;
}
