#include "relay/watch/intake.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/description.h"
#include "base/io.h"
#include "base/text.h"
#include "relay/log.h"
#include "relay/watch/examine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH_FILES = 128 };
#define BATCH_BYTES (8 * MIB)
/* Small enough to stay in the cache. Files up to this size go in together; others in slices. */
#define BUFFER_SIZE (512 * KIB)

struct intake {
    source *from;
    scan *folders;
    pending_line turn;
    size_t limit; /* 1 while the queue is full */
    uint64_t newest;
    checksum *sum;
    candidate batch[BATCH_FILES];
    /* The small files in the buffer. */
    size_t count, used;
    candidate *owners[BATCH_FILES];
    pq_item items[BATCH_FILES];
    file_attributes attributes[BATCH_FILES];
    char buffer[BUFFER_SIZE];
};

intake *intake_new(source *from, scan *folders)
{
    intake *work = must_alloc(1, sizeof *work);
    work->from = from;
    work->folders = folders;
    work->limit = BATCH_FILES;
    if (!(work->sum = checksum_new()))
        abort();
    return work;
}

void intake_free(intake *work)
{
    if (work)
        checksum_free(work->sum);
    free(work);
}

static pq_info describe(const source *from, const candidate *ready, file_attributes *attributes)
{
    *attributes = attributes_of_file(&ready->status);
    return (pq_info){.id = ready->file->path,
                     .feed = from->feed.name,
                     .feed_mask = from->feed.mask,
                     .origin = from->self->config->name,
                     .attributes = attributes->text,
                     .size = (uint64_t)ready->status.st_size,
                     .version = ready->version,
                     .digest_kind = from->options->digest_kind,
                     .signing = from->options->signing};
}

/* A duplicate proves nothing about this file unless the signature covers both name and content. */
static void note_result(intake *work, const candidate *ready, bool duplicate, uint64_t seq,
                        uint64_t sum)
{
    source *from = work->from;
    bool stands_for_it = !duplicate || from->options->signing == PQ_SIGN_DEFAULT;
    ledger_row row = {.seen = stamp_of(&ready->status),
                      .version = ready->version,
                      .checksum = sum,
                      .state = stands_for_it ? LEDGER_QUEUED : LEDGER_DONE,
                      .seq = seq};
    text_copy(row.path, sizeof row.path, ready->file->path);
    ledger_put(from->book, &row);
    if (stands_for_it)
        log_debug("took %s", row.path);
    else
        log_info("%s is not sent: the queue has a product with its signature", row.path);
    work->newest = MAX(work->newest, seq);
    from->self->row->duplicates += duplicate;
    from->self->row->products += !duplicate;
    from->self->row->bytes += duplicate ? 0 : (uint64_t)row.seen.size;
    pending_drop(&from->waiting, ready->file);
}

/* Settles one file's outcome. Returns what stops the batch, or PQ_OK. */
static pq_status conclude(intake *work, const candidate *ready, pq_status status, uint64_t seq,
                          uint64_t sum, const pq_error *error)
{
    if (status == PQ_OK || status == PQ_DUPLICATE)
        note_result(work, ready, status == PQ_DUPLICATE, seq, sum);
    else if (status == PQ_TOO_BIG || status == PQ_INVALID)
        source_fault(work->from, ready->file->path, PENDING_FAULTY, EFBIG, error->message);
    else
        return status;
    return PQ_OK;
}

/* False if it could not be read, or has changed; it then waits again. */
static bool read_part(intake *work, const candidate *ready, char *to, size_t size, bool last)
{
    ssize_t got = read_full(ready->fd, to, size);
    if (got == (ssize_t)size && (!last || candidate_is_unchanged(ready)))
        return true;
    if (got < 0) {
        source_fault(work->from, ready->file->path, PENDING_FAULTY, errno, strerror(errno));
    } else {
        log_debug("%s changed while it was read", ready->file->path);
        pending_move(&work->from->waiting, ready->file, PENDING_SETTLING);
    }
    return false;
}

static pq_status insert_buffer(intake *work, pq_error *error)
{
    size_t count = work->count;
    work->count = work->used = 0;
    if (count)
        pq_insert_batch(work->from->self->queue, work->items, count, error);
    pq_status status = PQ_OK;
    for (size_t i = 0; i < count && status == PQ_OK; i++) {
        const pq_item *item = &work->items[i];
        status =
            conclude(work, work->owners[i], item->status, item->seq, item->info.checksum, error);
    }
    return status;
}

static void buffer_file(intake *work, candidate *ready)
{
    size_t size = (size_t)ready->status.st_size, at = work->count;
    if (!read_part(work, ready, work->buffer + work->used, size, true))
        return;
    work->owners[at] = ready;
    work->items[at] = (pq_item){.info = describe(work->from, ready, &work->attributes[at]),
                                .content = work->buffer + work->used};
    work->count++;
    work->used += size;
}

/* PQ_AGAIN: the file waits again. */
static pq_status fill(intake *work, const candidate *ready, pq_draft *draft, pq_error *error)
{
    checksum_reset(work->sum);
    posix_fadvise(ready->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    pq_status status = PQ_OK;
    for (uint64_t left = (uint64_t)ready->status.st_size, size; left && status == PQ_OK;
         left -= size) {
        size = MIN(left, BUFFER_SIZE);
        if (worker_check(work->from->self) == WORKER_STOP)
            return error_set(error, PQ_INTERRUPTED, "stopped");
        if (!read_part(work, ready, work->buffer, size, size == left))
            return PQ_AGAIN;
        checksum_add(work->sum, work->buffer, size);
        status = pq_write(draft, work->buffer, size, error);
    }
    return status;
}

static pq_status insert_large(intake *work, const candidate *ready, pq_error *error)
{
    file_attributes attributes;
    pq_info info = describe(work->from, ready, &attributes);
    pq_draft *draft = NULL;
    uint64_t seq = 0;
    pq_status status = ledger_commit(work->from->book, error); /* `resend` must not wait for this */
    if (status == PQ_OK)
        status = pq_reserve(work->from->self->queue, &info, &draft, error);
    if (status == PQ_OK && (status = fill(work, ready, draft, error)) != PQ_OK)
        pq_abort(draft);
    else if (status == PQ_OK)
        status = pq_commit(draft, &seq, error);
    if (status == PQ_AGAIN)
        return PQ_OK;
    return conclude(work, ready, status, seq, checksum_value(work->sum), error);
}

static pq_status insert_all(intake *work, size_t count, pq_error *error)
{
    pq_status status = PQ_OK;
    for (candidate *ready = work->batch; ready < work->batch + count && status == PQ_OK; ready++) {
        uint64_t size = (uint64_t)ready->status.st_size;
        if (size > BUFFER_SIZE - work->used && (status = insert_buffer(work, error)) != PQ_OK)
            break;
        if (size > BUFFER_SIZE)
            status = insert_large(work, ready, error);
        else
            buffer_file(work, ready);
    }
    return status == PQ_OK ? insert_buffer(work, error) : status;
}

static size_t gather(intake *work, pending_file *file, int64_t now)
{
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t looked = 0; file && file->due <= now && looked < work->limit && bytes < BATCH_BYTES;
         looked++) {
        pending_file *next = TAILQ_NEXT(file, link);
        examine_verdict verdict = examine(work->from, file, &work->batch[count]);
        if (verdict == EXAMINE_SEND) {
            bytes += (uint64_t)work->batch[count++].status.st_size;
        } else if (verdict == EXAMINE_FOLDER) {
            scan_add(work->folders, file->path);
            pending_drop(&work->from->waiting, file);
        }
        file = next;
    }
    return count;
}

pq_status intake_step(intake *work, uint64_t *newest, pq_error *error)
{
    int64_t now = clock_steady();
    pending_file *first = NULL;
    for (int i = 0; i < PENDING_LINES && (!first || first->due > now); i++) {
        work->turn = (work->turn + 1) % PENDING_LINES;
        first = TAILQ_FIRST(&work->from->waiting.lines[work->turn]);
    }
    size_t count = gather(work, first, now);
    pq_status status = ledger_commit(work->from->book, error);
    if (status == PQ_OK)
        status = insert_all(work, count, error);
    for (size_t i = 0; i < count; i++)
        close(work->batch[i].fd);
    work->limit = status == PQ_BUSY ? 1 : MIN(4 * work->limit, BATCH_FILES);
    *newest = MAX(*newest, work->newest);
    return status == PQ_OK && !count ? PQ_END : status;
}
