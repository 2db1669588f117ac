#include "relay/worker/runs.h"

#include "base/alloc.h"
#include "base/text.h"
#include "pq/inspect.h"

#include <string.h>

enum { TEND_EVERY_MS = 1000 };

char *runs_owner(const pq *queue, const char *cursor)
{
    char id[2 * QUEUE_ID_SIZE + 1];
    return must_format("%s %s", hex_encode(id, pq_id(queue), QUEUE_ID_SIZE), cursor);
}

pq_status runs_release(assembler *runs, pq *queue, uint64_t seq, pq_error *error)
{
    if (!assembler_can_release(runs, seq))
        return PQ_OK;
    pq_status status = pq_sync(queue, error);
    if (status == PQ_OK)
        assembler_release(runs, seq);
    return status;
}

/* The largest are shown, but the last place is kept for one with a hole, or else an idle one. */
static void show(row_run *shown, const run_progress *one)
{
    row_run entry = {.bytes = one->bytes,
                     .total = one->total,
                     .bytes_per_second = one->bytes_per_second,
                     .has_hole = one->has_hole,
                     .is_idle = one->is_idle};
    row_run *least = shown, *last = shown + ROW_RUNS - 1;
    for (row_run *other = shown; other < last; other++)
        if (other->bytes < least->bytes)
            least = other;
    if (one->has_hole ? !last->has_hole : one->is_idle && !last->bytes)
        least = last;
    if (least == last || entry.bytes > least->bytes) {
        text_copy(entry.id, sizeof entry.id, one->id);
        *least = entry;
    }
}

int runs_tend(assembler *runs, counter_row *row)
{
    if (!row->backlog)
        assembler_expire(runs);
    row_run shown[ROW_RUNS] = {0};
    uint64_t count = 0, incomplete = 0, bytes = 0;
    run_progress one;
    for (size_t place = 0; assembler_next(runs, &place, &one); count++) {
        incomplete += one.has_hole || one.is_idle;
        bytes += one.bytes;
        show(shown, &one);
    }
    if (!count && !row->runs)
        return -1;
    counters_set_runs(row, shown);
    row->runs = count;
    row->runs_incomplete = incomplete;
    row->run_bytes = bytes;
    return TEND_EVERY_MS;
}
