/* Checking every product against its digest. */
#include "base/error.h"
#include "base/units.h"
#include "pq/cursor/loss.h"
#include "pq/file/record.h"
#include "pq/read/internal.h"
#include "pq/upkeep.h"
#include "product/segment.h"

#include <inttypes.h>

enum { RUNS = 64 };

/* A file whose segments have so far come in order, from its first. */
typedef struct open_run {
    pq_run parts;
    hasher *hashing;
} open_run;

typedef struct verification {
    pq *queue;
    hasher *hashing;
    pq_complaint *complain;
    void *context;
    uint64_t faults;
    open_run runs[RUNS];
} verification;

static void report(verification *run, const pq_error *fault)
{
    run->faults++;
    if (run->complain)
        run->complain(run->context, fault->message);
}

static bool hashes_match(const pq_info *a, const pq_info *b)
{
    return a->checksum == b->checksum && memcmp(a->digest, b->digest, sizeof a->digest) == 0;
}

/* The run that this segment goes on with; for a first one, a free place. NULL if there is none. */
static open_run *run_for(verification *run, const pq_segment *segment)
{
    for (open_run *one = run->runs; one < run->runs + RUNS; one++)
        if (one->parts.bytes == segment->offset && pq_run_add(&one->parts, segment, NULL) == PQ_OK)
            return one;
    return NULL;
}

/* Only the last segment has a digest, which is that of the file. */
static pq_status check_segment(verification *run, const pq_info *stored, const void *content,
                               pq_error *error)
{
    pq_segment segment;
    open_run *one = pq_segment_of(stored, &segment) ? run_for(run, &segment) : NULL;
    if (!one)
        return PQ_OK;
    pq_info file = pq_segment_file(stored), found = file;
    pq_status status = one->hashing ? PQ_OK : hasher_new(&one->hashing, error);
    if (status != PQ_OK ||
        (!segment.offset && (status = hasher_start(one->hashing, &file, error)) != PQ_OK))
        return status;
    hasher_add(one->hashing, content, segment.size);
    if (!segment.last)
        return PQ_OK;
    one->parts = (pq_run){0};
    status = hasher_finish(one->hashing, &found, error);
    return status == PQ_OK && !hashes_match(&found, &file) ? PQ_DAMAGED : status;
}

static pq_status check_content(verification *run, const pq_info *stored, const void *content,
                               pq_error *error)
{
    if (product_is_reserved(stored))
        return record_content_is_intact(content, stored)
                   ? check_segment(run, stored, content, error)
                   : PQ_DAMAGED;
    pq_info found = *stored;
    pq_prefetch(content, stored->size >= MIB ? MIN(stored->size, GIB) : 0);
    pq_status status = hasher_run(run->hashing, &found, content, error);
    return status == PQ_OK && !hashes_match(&found, stored) ? PQ_DAMAGED : status;
}

static pq_status check_product(verification *run, const slot *entry, pq_error *error)
{
    pq_info stored;
    if (!record_read_info(run->queue, entry, &stored))
        return error_set(error, PQ_DAMAGED,
                         "product %" PRIu64 " (inserted %s) is damaged: its description fails its "
                         "checksum; it has been dropped",
                         entry->seq, show_time(entry->inserted).text);
    pq_status status = check_content(run, &stored, record_content(run->queue, entry), error);
    if (status == PQ_DAMAGED)
        return error_set(error, PQ_DAMAGED,
                         "product %" PRIu64
                         " \"%.800s\" is damaged: its content does not match its "
                         "%s digest; it has been dropped",
                         entry->seq, stored.id, digest_name(&stored));
    return status;
}

static pq_status check_entries(verification *run, pq_reader *reader, uint64_t *checked,
                               pq_error *error)
{
    uint64_t last = run->queue->marks->last_seq; /* a busy writer must not keep this going */
    for (;;) {
        const slot *entry;
        pq_gap overrun;
        pq_error fault;
        pq_status status = reader_next_entry(reader, &entry, &overrun, error);
        if (status == PQ_GAP)
            continue;
        if (status != PQ_OK || entry->seq > last)
            return status == PQ_END ? PQ_OK : status;
        *checked += entry->state == SLOT_PRODUCT;
        if (entry->state == SLOT_PRODUCT)
            status = check_product(run, entry, &fault);
        else if (!record_is_intact(run->queue, entry))
            status = error_set(&fault, PQ_DAMAGED, "the gap at %" PRIu64 " is damaged", entry->seq);
        if (status == PQ_DAMAGED) {
            loss_bury_damaged(run->queue, entry);
            report(run, &fault);
        } else if (status != PQ_OK) {
            return error_set(error, status, "%s", fault.message);
        }
    }
}

pq_status pq_verify(pq *queue, pq_complaint *complain, void *context, uint64_t *checked,
                    pq_error *error)
{
    verification run = {.queue = queue, .complain = complain, .context = context};
    pq_reader *reader = NULL;
    pq_error fault;
    *checked = 0;
    pq_status status = pq_check_indexes(queue, &fault);
    if (status == PQ_DAMAGED)
        report(&run, &fault);
    else if (status != PQ_OK)
        return error_set(error, status, "%s", fault.message);
    if ((status = hasher_new(&run.hashing, error)) == PQ_OK &&
        (status = pq_reader_new(queue, NULL, 0, &reader, error)) == PQ_OK)
        status = check_entries(&run, reader, checked, error);
    pq_reader_close(reader);
    hasher_free(run.hashing);
    for (size_t i = 0; i < RUNS; i++)
        hasher_free(run.runs[i].hashing);
    if (status == PQ_OK && run.faults)
        return error_set(error, PQ_DAMAGED, "the queue %s had %s", queue->path,
                         show_amount(run.faults, "fault").text);
    return status;
}
