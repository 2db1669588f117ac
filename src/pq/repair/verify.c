/* Checking every product against its digest. */
#include "base/error.h"
#include "base/units.h"
#include "pq/cursor/loss.h"
#include "pq/file/record.h"
#include "pq/read/internal.h"
#include "pq/upkeep.h"
#include "product/segment.h"

#include <inttypes.h>

typedef struct verification {
    pq *queue;
    hasher *hashing;
    pq_complaint *complain;
    void *context;
    uint64_t faults;
} verification;

static void report(verification *run, const pq_error *fault)
{
    run->faults++;
    if (run->complain)
        run->complain(run->context, fault->message);
}

static pq_status check_product(verification *run, const slot *entry, pq_error *error)
{
    pq_info stored;
    if (!record_read_info(run->queue, entry, &stored))
        return error_set(error, PQ_DAMAGED,
                         "product %" PRIu64 " (inserted %s) is damaged: its description fails its "
                         "checksum; it has been dropped",
                         entry->seq, show_time(entry->inserted).text);
    pq_info found = stored;
    if (product_is_reserved(&stored) && record_is_intact(run->queue, entry))
        return PQ_OK;
    pq_prefetch(record_content(run->queue, entry), stored.size >= MIB ? MIN(stored.size, GIB) : 0);
    pq_status status = hasher_run(run->hashing, &found, record_content(run->queue, entry), error);
    if (status == PQ_OK && (found.checksum != stored.checksum ||
                            memcmp(found.digest, stored.digest, sizeof found.digest) != 0))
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
    if (status == PQ_OK && run.faults)
        return error_set(error, PQ_DAMAGED, "the queue %s had %s fault%s", queue->path,
                         show_count(run.faults).text, run.faults == 1 ? "" : "s");
    return status;
}
