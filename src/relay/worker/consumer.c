#include "relay/worker/consumer.h"

#include "base/bytes.h"
#include "base/units.h"
#include "pq/events.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "relay/common/log.h"
#include "relay/worker/runs.h"

#include <poll.h>

#define GROUP_TIME (20 * MILLISECOND) /* with a backlog, a group is filled for this long */
#define SENDING_TIME (2 * SECOND)     /* or this, if its end must wait for parts in flight */
#define RETRY_LEAST (100 * MILLISECOND)
#define RETRY_MOST (2 * SECOND)

typedef struct consumer {
    worker *self;
    destination *to;
    selector *selection;
    pq_cursor *cursor;
    pq_reader *reader;
    pq_events *waiter;
    pq_position taken, syncing; /* the ends of the two groups */
    int64_t sync_started, pause;
    bool tidy;   /* nothing that a crash left half written can remain */
    bool failed; /* the destination's failure, which is waited out, rather than the queue's */
    int cause;   /* the errno last logged */
} consumer;

static void note_backlog(consumer *job)
{
    pq_lag lag;
    counter_row *link = job->to->link;
    if (pq_lag_after(job->self->queue, pq_cursor_position(job->cursor).seq, &lag, NULL) != PQ_OK)
        return;
    job->self->row->backlog = lag.products;
    if (link) {
        link->lag_products = lag.products;
        link->lag_bytes = lag.bytes;
        link->lag_us = lag.oldest ? (uint64_t)MAX(clock_wall() - lag.oldest, 0) : 0;
    }
}

static void note_working(consumer *job)
{
    if (job->to->link)
        job->pause = 0;
    if (!job->pause)
        return;
    log_info("filing goes on");
    job->pause = 0;
    row_clear_error(job->self->row);
    row_set_state(job->self->row, ROW_UP);
}

static pq_status release_runs(consumer *job, pq_error *error)
{
    return runs_release(job->to->runs, job->self->queue, pq_cursor_position(job->cursor).seq,
                        error);
}

/* Moves the cursor if the running sync has ended, and then starts the next. */
static pq_status advance(consumer *job, bool wait, pq_error *error)
{
    counter_row *row = job->self->row;
    uint64_t products = row->products, run_bytes = row->run_bytes;
    pq_status status = job->to->finish_sync(job->to, wait, error);
    if (status == PQ_OK && (status = assembler_sync(job->to->runs, error)) != PQ_OK) {
        job->to->start_sync(job->to); /* it is given again, so it must not be left full */
        job->to->finish_sync(job->to, true, NULL);
    }
    if (status == PQ_AGAIN)
        return PQ_OK;
    if ((job->failed = status != PQ_OK && status != PQ_END))
        return status;
    if (status == PQ_OK) {
        if ((status = pq_cursor_move(job->cursor, &job->syncing, error)) != PQ_OK ||
            (status = release_runs(job, error)) != PQ_OK)
            return status;
        note_backlog(job);
        runs_tend(job->to->runs, row);
        if (job->to->link || row->products != products || row->run_bytes > run_bytes)
            note_working(job);
    }
    if (memcmp(&job->taken, &job->syncing, sizeof job->taken) != 0) {
        job->to->start_sync(job->to);
        job->syncing = job->taken;
        job->sync_started = clock_steady();
    }
    return PQ_OK;
}

static pq_status flush(consumer *job, pq_error *error)
{
    pq_status status = advance(job, true, error);
    return status == PQ_OK ? advance(job, true, error) : status;
}

static pq_status end_group(consumer *job, bool wait, pq_error *error)
{
    return job->to->link ? flush(job, error) : advance(job, wait, error);
}

static pq_status return_to_cursor(consumer *job, pq_error *error)
{
    job->taken = job->syncing = pq_cursor_position(job->cursor);
    note_backlog(job);
    return pq_reader_seek(job->reader, &job->taken, error);
}

static pq_status take(consumer *job, const pq_product *product, pq_error *error)
{
    pq_status status = job->to->take(job->to, product, error);
    if (status == PQ_GAP)
        pq_cursor_lost(job->cursor, product->seq);
    if (status == PQ_OK || status == PQ_GAP) {
        log_debug("filing %s", product->info.id);
        job->taken = pq_reader_position(job->reader);
        return PQ_OK;
    }
    if (status == PQ_INTERRUPTED)
        return PQ_OK;
    pq_position before = pq_reader_position_before(job->reader);
    if (status == PQ_DAMAGED && pq_reader_verify(job->reader, product, NULL) == PQ_DAMAGED)
        return pq_reader_seek(job->reader, &before, error); /* to meet it as a gap */
    pq_status earlier = flush(job, error);
    job->failed |= earlier == PQ_OK;
    return earlier == PQ_OK ? status : earlier;
}

static pq_status pass_gap(consumer *job, const pq_gap *gap, pq_error *error)
{
    worker_report_gap(job->self, gap);
    pq_status status = flush(job, error);
    if (status == PQ_OK && !job->tidy) {
        job->to->sweep(job->to);
        job->tidy = true;
    }
    job->taken = pq_reader_position(job->reader);
    pq_cursor_lost(job->cursor, job->taken.seq);
    return status;
}

static pq_status rewind_to(consumer *job, int64_t since, pq_error *error)
{
    pq_status status = flush(job, error);
    if (status != PQ_OK && !job->failed)
        return status;
    job->failed = false;
    log_info("going back to %s", show_time(since).text);
    if ((status = pq_reader_seek_time(job->reader, since, error)) != PQ_OK)
        return status;
    pq_position there = pq_reader_position(job->reader);
    assembler_rewind(job->to->runs, pq_cursor_position(job->cursor).seq);
    if (there.seq < pq_cursor_position(job->cursor).seq)
        status = pq_cursor_move(job->cursor, &there, error);
    if (status != PQ_OK)
        return status;
    pq_cursor_went_back(job->cursor);
    return return_to_cursor(job, error);
}

static pq_status rest(consumer *job, pq_error *error)
{
    job->tidy = true;
    job->taken = pq_reader_position(job->reader);
    pq_status status = end_group(job, false, error);
    if (pq_cursor_position(job->cursor).seq == job->taken.seq)
        note_working(job); /* what could not be filed may have left the queue */
    struct pollfd events[] = {{pq_events_fd(job->waiter), POLLIN, 0},
                              {job->to->fd, POLLIN, 0},
                              {job->self->signal_fd, POLLIN, 0}};
    unsigned for_runs = (unsigned)runs_tend(job->to->runs, job->self->row);
    unsigned for_duties = (unsigned)job->to->tend(job->to); /* so that -1 is the longest */
    if (status == PQ_OK)
        poll(events, COUNT_OF(events), (int)MIN(for_runs, for_duties));
    return status;
}

static pq_status step(consumer *job, pq_error *error)
{
    int64_t since;
    job->to->tend(job->to);
    pq_events_arm(job->waiter);
    if (pq_cursor_take_rewind(job->cursor, &since))
        return rewind_to(job, since, error);
    pq_product product;
    pq_gap gap;
    pq_status status = pq_read(job->reader, &product, &gap, error);
    if (status == PQ_END)
        return rest(job, error);
    if (status == PQ_OK) {
        status = take(job, &product, error);
    } else if (status == PQ_GAP) {
        status = pass_gap(job, &gap, error);
    } else if (status == PQ_AGAIN) {
        job->taken = pq_reader_position(job->reader);
        status = PQ_OK;
    }
    bool full = job->to->is_full(job->to);
    int64_t group_time = assembler_is_sending(job->to->runs) ? SENDING_TIME : GROUP_TIME;
    if (status == PQ_OK && (full || clock_steady() - job->sync_started >= group_time))
        status = end_group(job, full, error);
    return status;
}

void consumer_note_down(counter_row *link, const pq_error *error)
{
    if (strncmp(link->last_error, error->message, ROW_ERROR_SIZE - 1) != 0)
        log_warn("down: %s", error->message);
    link->failures++;
    link->streams = 0;
    row_set_error(link, "%s", error->message);
    row_set_state(link, ROW_DOWN);
}

static void note_blocked(consumer *job, const pq_error *error)
{
    counter_row *row = job->self->row;
    if (!job->pause || error->system_errno != job->cause) {
        log_warn("%s; waiting until that is put right, with nothing skipped", error->message);
        row->failures++;
    }
    job->cause = error->system_errno;
    row_set_error(row, "%s; filing goes on once that is put right", error->message);
    row_set_state(row, ROW_BLOCKED);
}

static pq_status wait_out(consumer *job, pq_error *error)
{
    if (job->to->link)
        consumer_note_down(job->to->link, error);
    else
        note_blocked(job, error);
    job->failed = false;
    job->pause = MIN(MAX(2 * job->pause, RETRY_LEAST), RETRY_MOST);
    pq_reader_rest(job->reader);
    note_backlog(job);
    poll(&(struct pollfd){job->self->signal_fd, POLLIN, 0}, 1, (int)(job->pause / MILLISECOND));
    return return_to_cursor(job, error);
}

static pq_status set_up(consumer *job, pq_error *error)
{
    const config_line *line = job->self->line;
    pq *queue = job->self->queue;
    pq_status status = selector_add(&job->selection, line->feeds, line->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = pq_cursor_open(queue, config_cursor_kind(line), line->cursor, &job->cursor, error);
    if (status == PQ_OK)
        status = pq_cursor_select(job->cursor, job->selection, error);
    if (status == PQ_OK)
        status = pq_reader_new(queue, job->selection,
                               PQ_READ_SEGMENTS | PQ_READ_RESERVED | PQ_READ_UNVERIFIED |
                                   PQ_READ_YIELDING,
                               &job->reader, error);
    if (status == PQ_OK)
        status = release_runs(job, error);
    if (status == PQ_OK)
        status = pq_events_open(queue, PQ_EVENT_PRODUCTS, &job->waiter, error);
    return status == PQ_OK ? return_to_cursor(job, error) : status;
}

pq_status consumer_run(worker *self, destination *to, pq_error *error)
{
    consumer job = {.self = self, .to = to};
    pq_status status = set_up(&job, error);
    while (status == PQ_OK && worker_check(self) != WORKER_STOP) {
        status = step(&job, error);
        if (job.failed)
            status = wait_out(&job, error);
    }
    if (status == PQ_OK)
        status = flush(&job, error);
    pq_events_close(job.waiter);
    pq_reader_close(job.reader);
    pq_cursor_close(job.cursor);
    selector_free(job.selection);
    return status;
}
