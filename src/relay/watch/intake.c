#include "relay/watch/intake.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "pq/from_file.h"
#include "product/description.h"
#include "relay/common/log.h"
#include "relay/watch/examine.h"

#include <stdlib.h>
#include <unistd.h>

enum { BATCH_FILES = 128 };
#define BATCH_BYTES (8 * MIB)
/* Files up to SMALL go in together, through a buffer that stays in the cache. */
#define SMALL (128 * KIB)
#define BUFFER_SIZE (512 * KIB)

struct intake {
    watch_tree *tree;
    scan *folders;
    pending_line turn;
    size_t limit; /* 1 while the queue is full */
    uint64_t newest;
    candidate batch[BATCH_FILES];
    /* The small files in the buffer. */
    size_t count, used;
    candidate *owners[BATCH_FILES];
    pq_item items[BATCH_FILES];
    char buffer[BUFFER_SIZE];
};

intake *intake_new(watch_tree *tree, scan *folders)
{
    intake *work = must_alloc(1, sizeof *work);
    work->tree = tree;
    work->folders = folders;
    work->limit = BATCH_FILES;
    return work;
}

void intake_free(intake *work)
{
    free(work);
}

static pq_info describe(const watch_tree *tree, const candidate *ready)
{
    pq_info info =
        tree_describe(tree, ready->file->path, (uint64_t)ready->status.st_size, ready->version);
    info.attributes = ready->attributes.text;
    return info;
}

/* A duplicate proves nothing about this file unless the signature covers both name and content. */
static void note_result(intake *work, candidate *ready, bool duplicate, uint64_t seq,
                        const pq_info *sent)
{
    watch_tree *tree = work->tree;
    bool stands_for_it = !duplicate || tree->options->signing == PQ_SIGN_DEFAULT;
    ledger_row row = {.seen = file_state_of(&ready->status),
                      .version = ready->version,
                      .identity = ready->identity,
                      .since = clock_wall(),
                      .state = stands_for_it ? LEDGER_QUEUED : LEDGER_DONE,
                      .seq = seq};
    text_copy(row.path, sizeof row.path, ready->file->path);
    ledger_row_set_hashes(&row, sent);
    row.time = stands_for_it ? 0 : row.since;
    ledger_put(tree->records, &row);
    if (stands_for_it)
        log_debug("took %s", row.path);
    else
        log_info("%s is not sent: the queue has a product with its signature", row.path);
    work->newest = MAX(work->newest, seq);
    tree->self->row->duplicates += duplicate;
    tree->self->row->products += !duplicate;
    tree->self->row->bytes += duplicate ? 0 : (uint64_t)row.seen.size;
    pending_drop(&tree->waiting, ready->file);
    ready->file = NULL;
}

/* Returns what stops the batch, or PQ_OK if the failure was this file's alone. */
static pq_status note_failure(intake *work, candidate *ready, pq_status status,
                              const pq_error *error)
{
    if (status == PQ_INVALID && error->system_errno == FILE_CHANGED)
        pending_move(&work->tree->waiting, ready->file, PENDING_SETTLING);
    else if (status == PQ_TOO_BIG || status == PQ_INVALID)
        tree_fault(work->tree, ready->file->path, PENDING_FAULTY,
                   error->system_errno ? error->system_errno : EFBIG, error->message);
    else
        return status;
    return PQ_OK;
}

static pq_status conclude(intake *work, candidate *ready, pq_status status, uint64_t seq,
                          const pq_info *sent, const pq_error *error)
{
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return note_failure(work, ready, status, error);
    note_result(work, ready, status == PQ_DUPLICATE, seq, sent);
    return PQ_OK;
}

static pq_status insert_buffer(intake *work, pq_error *error)
{
    size_t count = work->count;
    work->count = work->used = 0;
    if (count)
        pq_insert_batch(work->tree->self->queue, work->items, count, error);
    pq_status status = PQ_OK;
    for (size_t i = 0; i < count && status == PQ_OK; i++) {
        const pq_item *item = &work->items[i];
        status = conclude(work, work->owners[i], item->status, item->seq, &item->info, error);
    }
    return status;
}

static void buffer_file(intake *work, candidate *ready)
{
    size_t size = (size_t)ready->status.st_size, at = work->count;
    pq_error error;
    if (file_read(ready->fd, 0, work->buffer + work->used, size, &error) != PQ_OK ||
        file_check(ready->fd, &ready->status, &error) != PQ_OK) {
        note_failure(work, ready, error.status, &error);
        return;
    }
    work->owners[at] = ready;
    work->items[at] =
        (pq_item){.info = describe(work->tree, ready), .content = work->buffer + work->used};
    work->count++;
    work->used += size;
}

static pq_status insert_large(intake *work, candidate *ready, pq_error *error)
{
    worker *self = work->tree->self;
    pq_file file = {.queue = self->queue,
                    .fd = ready->fd,
                    .status = &ready->status,
                    .info = describe(work->tree, ready)};
    pq_status status;
    if (file.info.size > BATCH_BYTES && /* `resend` must not wait for this */
        (status = ledger_commit(work->tree->records, error)) != PQ_OK)
        return status;
    while ((status = pq_file_step(&file, error)) == PQ_AGAIN) {
        self->row->busy_since = (uint64_t)clock_steady();
        if (worker_check(self) == WORKER_STOP) {
            pq_file_abort(&file);
            return PQ_INTERRUPTED;
        }
    }
    return conclude(work, ready, status, file.seq, &file.info, error);
}

static pq_status insert_all(intake *work, size_t count, pq_error *error)
{
    pq_status status = PQ_OK;
    for (candidate *ready = work->batch; ready < work->batch + count && status == PQ_OK; ready++) {
        uint64_t size = (uint64_t)ready->status.st_size;
        bool large = size > SMALL;
        if ((large || size > BUFFER_SIZE - work->used) &&
            (status = insert_buffer(work, error)) != PQ_OK)
            break;
        if (large)
            status = insert_large(work, ready, error);
        else
            buffer_file(work, ready);
    }
    return status == PQ_OK ? insert_buffer(work, error) : status;
}

/* The file to examine on behalf of this one, which is due: an older one may have to go first. NULL
 * if there is nothing to be learnt yet. */
static pending_file *choose(pending *waiting, pending_file *file, int64_t now)
{
    pending_file *first = pending_first_around(waiting, file);
    if (first && (first->due <= now || !first->looked_at || first->line == PENDING_BEHIND))
        return first;
    if (file->line != PENDING_BEHIND)
        return file;
    pending_move(waiting, file, PENDING_BEHIND);
    return NULL;
}

static size_t gather(intake *work, int64_t now)
{
    pending *waiting = &work->tree->waiting;
    pending_file *last_taken = NULL; /* of those that the line starts with */
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t looked = 0; looked < work->limit && bytes < BATCH_BYTES; looked++) {
        pending_file *file = last_taken ? last_taken : TAILQ_FIRST(&waiting->lines[work->turn]);
        for (; file && file->taken; file = TAILQ_NEXT(file, link))
            last_taken = file;
        if (!file || file->due > now)
            break;
        if (!(file = choose(waiting, file, now)))
            continue;
        examine_verdict verdict = examine(work->tree, file, &work->batch[count]);
        if (verdict == EXAMINE_SEND) {
            pending_set_taken(waiting, file, true);
            bytes += (uint64_t)work->batch[count++].status.st_size;
        } else if (verdict == EXAMINE_FOLDER) {
            scan_add(work->folders, file->path);
            pending_drop(waiting, file);
        }
    }
    return count;
}

pq_status intake_step(intake *work, uint64_t *newest, pq_error *error)
{
    int64_t now = clock_steady();
    pending_file *first = NULL;
    for (int i = 0; i < PENDING_LINES && (!first || first->due > now); i++) {
        work->turn = (work->turn + 1) % PENDING_LINES;
        first = TAILQ_FIRST(&work->tree->waiting.lines[work->turn]);
    }
    size_t count = gather(work, now);
    pq_status status = ledger_commit(work->tree->records, error);
    if (status == PQ_OK)
        status = insert_all(work, count, error);
    for (size_t i = 0; i < count; i++) {
        close(work->batch[i].fd);
        if (work->batch[i].file)
            pending_set_taken(&work->tree->waiting, work->batch[i].file, false);
    }
    work->limit = status == PQ_BUSY ? 1 : MIN(4 * work->limit, BATCH_FILES);
    *newest = MAX(*newest, work->newest);
    return status == PQ_OK && !count ? PQ_END : status;
}
