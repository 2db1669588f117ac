#include "relay/watch/intake.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "pq/from_file.h"
#include "product/description.h"
#include "relay/watch/result.h"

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
    large_file *large; /* while one is going in, the others wait */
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
    large_file_free(work->large);
    free(work);
}

large_file *intake_large_file(const intake *work)
{
    return work->large;
}

static pq_info describe(const watch_tree *tree, const candidate *ready)
{
    pq_info info =
        tree_describe(tree, ready->file->path, (uint64_t)ready->status.st_size, ready->version);
    info.attributes = ready->attributes.text;
    return info;
}

static pq_status conclude(intake *work, candidate *ready, pq_status status, uint64_t seq,
                          const pq_info *sent, const pq_error *error)
{
    watch_tree *tree = work->tree;
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return result_failed(tree, ready->file->path, status, error);
    ledger_row row = {.seen = file_state_of(&ready->status),
                      .version = ready->version,
                      .identity = ready->identity,
                      .seq = seq};
    text_copy(row.path, sizeof row.path, ready->file->path);
    result_taken(tree, &row, sent, status == PQ_DUPLICATE);
    work->newest = MAX(work->newest, seq);
    tree->self->row->bytes += status == PQ_OK ? sent->size : 0;
    pending_drop(&tree->waiting, ready->file);
    ready->file = NULL;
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
        result_failed(work->tree, ready->file->path, error.status, &error);
        return;
    }
    work->owners[at] = ready;
    work->items[at] =
        (pq_item){.info = describe(work->tree, ready), .content = work->buffer + work->used};
    work->count++;
    work->used += size;
}

static pq_status insert_alone(intake *work, candidate *ready, pq_error *error)
{
    pq_file file = {.queue = work->tree->self->queue,
                    .fd = ready->fd,
                    .status = &ready->status,
                    .info = describe(work->tree, ready)};
    pq_status status;
    while ((status = pq_file_step(&file, error)) == PQ_AGAIN)
        continue;
    return conclude(work, ready, status, file.seq, &file.info, error);
}

static bool is_large(const watch_tree *tree, const candidate *ready)
{
    uint64_t size = (uint64_t)ready->status.st_size;
    return size > BATCH_BYTES || pq_may_cut(tree->self->queue, size, tree->options->split);
}

static pq_status insert_all(intake *work, size_t count, pq_error *error)
{
    pq_status status = PQ_OK;
    for (candidate *ready = work->batch; ready < work->batch + count && status == PQ_OK; ready++) {
        uint64_t size = (uint64_t)ready->status.st_size;
        bool alone = size > SMALL;
        if ((alone || size > BUFFER_SIZE - work->used) &&
            (status = insert_buffer(work, error)) != PQ_OK)
            break;
        if (alone)
            status = insert_alone(work, ready, error);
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

/* Only the last of a batch can be large. */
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
            bytes += (uint64_t)work->batch[count].status.st_size;
            if (is_large(work->tree, &work->batch[count++]))
                break;
        } else if (verdict == EXAMINE_FOLDER) {
            scan_add(work->folders, file->path);
            pending_drop(waiting, file);
        }
    }
    return count;
}

static pq_status continue_large(intake *work, uint64_t *newest, pq_error *error)
{
    pq_status status = large_file_step(work->large, newest, error);
    if (status != PQ_AGAIN && status != PQ_BUSY) {
        large_file_free(work->large);
        work->large = NULL;
    }
    return status == PQ_AGAIN ? PQ_OK : status;
}

pq_status intake_step(intake *work, uint64_t *newest, pq_error *error)
{
    if (work->large)
        return continue_large(work, newest, error);
    int64_t now = clock_steady();
    pending_file *first = NULL;
    for (int i = 0; i < PENDING_LINES && (!first || first->due > now); i++) {
        work->turn = (work->turn + 1) % PENDING_LINES;
        first = TAILQ_FIRST(&work->tree->waiting.lines[work->turn]);
    }
    size_t count = gather(work, now);
    pq_status status = ledger_commit(work->tree->records, error);
    bool ends_large = count && is_large(work->tree, &work->batch[count - 1]);
    if (status == PQ_OK)
        status = insert_all(work, count - ends_large, error);
    for (size_t i = 0; i < count; i++) {
        if (status == PQ_OK && ends_large && i == count - 1)
            work->large = large_file_begin(work->tree, &work->batch[i]);
        else
            close(work->batch[i].fd);
        if (work->batch[i].file)
            pending_set_taken(&work->tree->waiting, work->batch[i].file, false);
    }
    work->limit = status == PQ_BUSY ? 1 : MIN(4 * work->limit, BATCH_FILES);
    *newest = MAX(*newest, work->newest);
    return status == PQ_OK && !count ? PQ_END : status;
}
