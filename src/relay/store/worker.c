#include "relay/store/worker.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/events.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/filing/filer.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>

#define STRIDE (16 * MIB) /* of a large product, between looks at the signals */
#define GROUP_TIME                                                                                 \
    (20 * MILLISECOND) /* with a backlog, a group is filled for at least this long                 \
                        */
#define RETRY_LEAST (100 * MILLISECOND)
#define RETRY_MOST (2 * SECOND)
#define RECOUNT_EVERY (2 * SECOND)

typedef struct store {
    worker *self;
    selector *selection;
    pq_cursor *cursor;
    pq_reader *reader;
    pq_events *waiter;
    char *owner;
    filer *files;
    pq_position written;   /* the end of the group being written */
    pq_position committed; /* the end of the last group handed to the filer's thread */
    int64_t committed_at;
    bool tidy;   /* nothing that a crash left half written can remain */
    bool failed; /* the filer's failure, which is waited out, rather than the queue's */
    int64_t pause, next_recount;
    int cause; /* the errno last logged */
} store;

static pq_status filing(store *job, pq_status status)
{
    job->failed = status != PQ_OK;
    return status;
}

static void note_backlog(store *job)
{
    pq_lag lag;
    if (pq_lag_after(job->self->queue, pq_cursor_position(job->cursor).seq, &lag, NULL) == PQ_OK)
        job->self->row->backlog = lag.products;
}

/* Rejected files wait for a person, who ends the fault by moving them away. */
static void count_rejected(store *job)
{
    if (clock_steady() < job->next_recount)
        return;
    char *path = must_format("%s/" REJECTED_FOLDER, job->self->line->store.directory);
    DIR *folder = opendir(path);
    free(path);
    uint64_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    job->self->row->rejected = count;
    job->next_recount = clock_steady() + RECOUNT_EVERY;
}

static void note_working(store *job)
{
    if (!job->pause)
        return;
    log_info("filing goes on");
    job->pause = 0;
    row_clear_error(job->self->row);
    row_set_state(job->self->row, ROW_UP);
}

static void note_filed(store *job, const filer_counts *counts)
{
    counter_row *row = job->self->row;
    row->products += counts->products;
    row->bytes += counts->bytes;
    row->failures += counts->rejected;
    row->rejected += counts->rejected;
    if (counts->products)
        note_working(job);
}

/* Takes back the committed group if it is done, and then commits the one being written. */
static pq_status advance(store *job, bool wait, pq_error *error)
{
    filer_counts counts;
    pq_status status = filer_collect(job->files, wait, &counts, error);
    if (status == PQ_AGAIN)
        return PQ_OK;
    if (status != PQ_OK && status != PQ_END)
        return filing(job, status);
    if (status == PQ_OK) {
        note_filed(job, &counts);
        if ((status = pq_cursor_move(job->cursor, &job->committed, error)) != PQ_OK)
            return status;
        note_backlog(job);
    }
    if (memcmp(&job->written, &job->committed, sizeof job->written) != 0) {
        filer_commit(job->files);
        job->committed = job->written;
        job->committed_at = clock_steady();
    }
    return PQ_OK;
}

static pq_status flush(store *job, pq_error *error)
{
    pq_status status = advance(job, true, error);
    return status == PQ_OK ? advance(job, true, error) : status;
}

static pq_status return_to_cursor(store *job, pq_error *error)
{
    job->written = job->committed = pq_cursor_position(job->cursor);
    note_backlog(job);
    return pq_reader_seek(job->reader, &job->written, error);
}

/* PQ_INTERRUPTED: it was dropped, since the worker is to stop. */
static pq_status write_product(store *job, const pq_product *product, pq_error *error)
{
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

static pq_status file_product(store *job, const pq_product *product, pq_error *error)
{
    pq_status status = write_product(job, product, error);
    if (status == PQ_OK) {
        log_debug("filing %s", product->info.id);
        job->written = pq_reader_position(job->reader);
        return PQ_OK;
    }
    if (status == PQ_INTERRUPTED)
        return PQ_OK;
    pq_position before = pq_reader_position_before(job->reader);
    if (status == PQ_DAMAGED && pq_reader_verify(job->reader, product, NULL) == PQ_DAMAGED)
        return pq_reader_seek(job->reader, &before, error); /* to meet it as a gap */
    pq_status earlier = flush(job, error);
    return earlier == PQ_OK ? filing(job, status) : earlier;
}

static pq_status pass_gap(store *job, const pq_gap *gap, pq_error *error)
{
    worker_report_gap(job->self, gap);
    pq_status status = flush(job, error);
    if (status == PQ_OK && !job->tidy) {
        filer_sweep(job->files); /* what a crash left half written may not come again */
        job->tidy = true;
    }
    job->written = pq_reader_position(job->reader);
    pq_cursor_lost(job->cursor, job->written.seq);
    return status;
}

static pq_status rewind_to(store *job, int64_t since, pq_error *error)
{
    pq_status status = flush(job, error);
    if (status != PQ_OK && !job->failed)
        return status;
    job->failed = false;
    log_info("going back to %s", show_time(since).text);
    if ((status = pq_reader_seek_time(job->reader, since, error)) != PQ_OK)
        return status;
    pq_position there = pq_reader_position(job->reader);
    if (there.seq < pq_cursor_position(job->cursor).seq)
        status = pq_cursor_move(job->cursor, &there, error);
    if (status != PQ_OK)
        return status;
    pq_cursor_went_back(job->cursor);
    return return_to_cursor(job, error);
}

static pq_status rest(store *job, pq_error *error)
{
    job->tidy = true;
    job->written = pq_reader_position(job->reader);
    pq_status status = advance(job, false, error);
    if (pq_cursor_position(job->cursor).seq == job->written.seq)
        note_working(job); /* what could not be filed may have left the queue */
    struct pollfd events[] = {{pq_events_fd(job->waiter), POLLIN, 0},
                              {filer_fd(job->files), POLLIN, 0},
                              {job->self->signal_fd, POLLIN, 0}};
    if (status == PQ_OK)
        poll(events, COUNT_OF(events), job->self->row->rejected ? RECOUNT_EVERY / MILLISECOND : -1);
    return status;
}

static pq_status step(store *job, pq_error *error)
{
    int64_t since;
    count_rejected(job);
    pq_events_arm(job->waiter);
    if (pq_cursor_take_rewind(job->cursor, &since))
        return rewind_to(job, since, error);
    pq_product product;
    pq_gap gap;
    pq_status status = pq_read(job->reader, &product, &gap, error);
    if (status == PQ_END)
        return rest(job, error);
    if (status == PQ_OK) {
        status = file_product(job, &product, error);
    } else if (status == PQ_GAP) {
        status = pass_gap(job, &gap, error);
    } else if (status == PQ_AGAIN) {
        job->written = pq_reader_position(job->reader);
        status = PQ_OK;
    }
    bool full = filer_is_full(job->files);
    if (status == PQ_OK && (full || clock_steady() - job->committed_at >= GROUP_TIME))
        status = advance(job, full, error);
    return status;
}

static pq_status wait_out(store *job, pq_error *error)
{
    counter_row *row = job->self->row;
    if (!job->pause || error->system_errno != job->cause) {
        log_warn("%s; waiting until that is put right, with nothing skipped", error->message);
        row->failures++;
    }
    job->cause = error->system_errno;
    job->failed = false;
    job->pause = MIN(MAX(2 * job->pause, RETRY_LEAST), RETRY_MOST);
    row_set_error(row, "%s; filing goes on once that is put right", error->message);
    row_set_state(row, ROW_BLOCKED);
    pq_reader_rest(job->reader);
    note_backlog(job);
    poll(&(struct pollfd){job->self->signal_fd, POLLIN, 0}, 1, (int)(job->pause / MILLISECOND));
    return return_to_cursor(job, error);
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
    const config_store *settings = &job->self->line->store;
    mode_t mode = settings->mode;
    if (mode) /* folders and the manifest follow it */
        umask(~(S_IRWXU | mode | (mode & 0444) >> 2) & 0777);
    job->owner = name_owner(job);
    filer_options options = {settings->directory, settings->layout, settings->manifest, job->owner,
                             mode};
    return filer_open(&options, &job->files, error);
}

static pq_status set_up(store *job, pq_error *error)
{
    const config_line *line = job->self->line;
    pq *queue = job->self->queue;
    pq_status status = selector_add(&job->selection, line->feeds, line->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = pq_cursor_open(queue, PQ_CURSOR_FILING, line->cursor, &job->cursor, error);
    if (status == PQ_OK)
        status = pq_cursor_select(job->cursor, job->selection, error);
    if (status == PQ_OK) /* the filer verifies each product as it writes it */
        status = pq_reader_new(queue, job->selection, PQ_READ_UNVERIFIED | PQ_READ_YIELDING,
                               &job->reader, error);
    if (status == PQ_OK)
        status = pq_events_open(queue, PQ_EVENT_PRODUCTS, &job->waiter, error);
    if (status == PQ_OK)
        status = return_to_cursor(job, error);
    return status == PQ_OK ? open_filer(job, error) : status;
}

pq_status store_run(worker *self, pq_error *error)
{
    store job = {.self = self};
    pq_status status = set_up(&job, error);
    while (status == PQ_OK && worker_check(self) != WORKER_STOP) {
        status = step(&job, error);
        if (job.failed)
            status = wait_out(&job, error);
    }
    if (status == PQ_OK)
        status = flush(&job, error);
    filer_close(job.files);
    free(job.owner);
    pq_events_close(job.waiter);
    pq_reader_close(job.reader);
    pq_cursor_close(job.cursor);
    selector_free(job.selection);
    return status;
}
