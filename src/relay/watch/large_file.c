#include "relay/watch/large_file.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "pq/from_file.h"
#include "pq/inspect.h"
#include "relay/common/log.h"
#include "relay/watch/result.h"
#include "relay/worker/run_meter.h"

#include <stdlib.h>
#include <unistd.h>

#define TURN (10 * MILLISECOND)

/* A power cut takes the ledger's word of no more segments than this. */
enum { UNSYNCED_SEGMENTS = 4 };

struct large_file {
    watch_tree *tree;
    char *path;
    candidate ready; /* its run is as the ledger has it */
    pq_file file;
    bool is_cut;
    run_meter meter;
    uint64_t counted; /* bytes that the counters have, or had in an earlier life */
    uint64_t syncing_seq, syncing_offset; /* the last segment of the queue's sync in progress */
    uint64_t synced;                      /* the offset when the ledger was last synced */
};

large_file *large_file_begin(watch_tree *tree, const candidate *ready)
{
    large_file *large = must_alloc(1, sizeof *large);
    *large = (large_file){.tree = tree, .path = must_copy(ready->file->path), .ready = *ready};
    large->ready.file = NULL;
    pq *queue = tree->self->queue;
    ledger_run *run = &large->ready.run;
    uint64_t size = (uint64_t)ready->status.st_size, split = tree->options->split;
    uint64_t cut = segment_cut_size(pq_limits_of(queue).max_product, split);
    if (run->cut != cut || !pq_may_cut(queue, size, split)) /* it would be another run */
        *run = (ledger_run){.cut = cut};
    if (run->offset)
        log_info("resuming %s at %s of %s", tree_show(tree, large->path).text,
                 show_size(run->offset).text, show_size(size).text);
    large->counted = large->synced = run->offset;
    large->file = (pq_file){.queue = queue,
                            .fd = ready->fd,
                            .status = &large->ready.status,
                            .info = tree_describe(tree, large->path, size, ready->version),
                            .may_cut = true,
                            .split = split,
                            .changes_version = true,
                            .resume = run->offset};
    large->file.info.attributes = large->ready.attributes.text;
    return large;
}

void large_file_free(large_file *large)
{
    if (!large)
        return;
    run_meter_show(&large->meter, large->tree->self->row, "", 0, 0);
    pq_file_abort(&large->file);
    close(large->file.fd);
    free(large->path);
    free(large);
}

bool large_file_is_cut(const large_file *large)
{
    return large && large->is_cut;
}

/* False once `resend` has asked for a new version. */
static bool read_intent(const large_file *large, ledger_row *row)
{
    return ledger_peek(large->tree->records, large->path, row) && row->state == LEDGER_INTENDED;
}

/* A run or a wait for room may be long, and must not keep a deleted file's space. */
static pq_status check_still_here(const large_file *large, pq_error *error)
{
    struct stat now;
    if (fstat(large->file.fd, &now) == 0 && !now.st_nlink)
        return file_fail(FILE_CHANGED, error);
    return file_check(large->file.fd, large->file.status, error);
}

static void count_bytes(large_file *large)
{
    uint64_t committed = MAX(large->file.committed, large->counted);
    large->tree->self->row->bytes += committed - large->counted;
    large->counted = committed;
}

static pq_status take_turn(large_file *large, pq_error *error)
{
    pq_file *file = &large->file;
    ledger_run *run = &large->ready.run;
    int64_t end = clock_steady() + TURN;
    uint64_t before = file->committed;
    pq_status status;
    do {
        status = pq_file_step(file, error);
        large->is_cut |= file->cutting != NULL;
    } while (status == PQ_AGAIN && clock_steady() < end);
    if (file->first_seq && (!run->first_seq || file->first_seq < run->first_seq))
        run->first_seq = file->first_seq;
    if (large->is_cut || status == PQ_OK)
        count_bytes(large);
    bool lasting = status == PQ_BUSY || (status == PQ_AGAIN && large->is_cut);
    if (lasting && check_still_here(large, error) != PQ_OK)
        return error->status;
    return status == PQ_BUSY && file->committed > before ? PQ_AGAIN : status;
}

pq_status large_file_step(large_file *large, uint64_t *newest, pq_error *error)
{
    watch_tree *tree = large->tree;
    const pq_file *file = &large->file;
    ledger_row row;
    if (!read_intent(large, &row))
        return PQ_OK;
    pq_status status = ledger_commit(tree->records, error); /* `resend` must not wait for this */
    if (status != PQ_OK)
        return status;
    status = take_turn(large, error);
    *newest = MAX(*newest, file->seq);
    run_meter_show(&large->meter, tree->self->row, large->path, MAX(file->done, file->resume),
                   file->info.size);
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return result_failed(tree, large->path, status, error);
    row.seq = file->seq;
    row.run = large->is_cut && file->committed ? large->ready.run : (ledger_run){0};
    result_taken(tree, &row, &file->info, status == PQ_DUPLICATE);
    return PQ_OK;
}

static void save_offset(large_file *large, uint64_t offset)
{
    ledger *records = large->tree->records;
    ledger_run *run = &large->ready.run;
    ledger_row row;
    if (offset <= run->offset || !ledger_get(records, large->path, &row) ||
        row.state != LEDGER_INTENDED)
        return;
    run->offset = offset;
    row.run = *run;
    ledger_put(records, &row);
    if (offset - large->synced >= UNSYNCED_SEGMENTS * run->cut) {
        ledger_sync(records);
        large->synced = offset;
    }
}

void large_file_note_sync(large_file *large, uint64_t durable, uint64_t syncing)
{
    const pq_file *file = &large->file;
    if (file->seq <= durable)
        save_offset(large, file->committed);
    else if (large->syncing_seq <= durable)
        save_offset(large, large->syncing_offset);
    if (file->seq <= syncing) {
        large->syncing_seq = file->seq;
        large->syncing_offset = file->committed;
    }
}
