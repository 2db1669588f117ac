#include "cli/common/walk.h"

#include "base/clock.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "relay/common/log.h"

#include <stdio.h>
#include <stdio_ext.h>

int walk_open(const cli_args *args, product_walk *walk)
{
    static char buffer[2 * WALK_OUTPUT];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    int status = cli_parse_selection(args, &walk->selection);
    return status == EXIT_DONE ? cli_open_queue(args, !walk->follow, &walk->queue) : status;
}

void walk_close(product_walk *walk)
{
    selector_free(walk->selection.selector);
    pq_close(walk->queue);
}

/* Losses from before the walk, such as deletions, are the business of `gaps`. */
static void meet_gap(product_walk *walk, const pq_gap *gap, bool is_new)
{
    bool here = gap_is_missed(gap);
    if (gap->from > walk->selection.until || !(here || is_new))
        return;
    /* A listing of what the queue has is still true without what has left it meanwhile. */
    walk->incomplete |= here && (walk->contents || walk->follow || gap->reason != PQ_GAP_EVICTED);
    log_warn("gap: %s", gap_show(gap).text);
}

/* A pager may never read on, so nothing stays pinned meanwhile. */
static bool flush_output(pq_reader *reader)
{
    pq_reader_rest(reader);
    return fflush(stdout) == 0 && !ferror(stdout);
}

static pq_status go_through(product_walk *walk, pq_reader *reader, uint64_t last, pq_error *error)
{
    int64_t until = walk->selection.until;
    for (;;) {
        pq_product product;
        pq_gap gap;
        pq_status status = pq_read(reader, &product, &gap, error);
        pq_position at = pq_reader_position(reader);
        if (status == PQ_GAP) {
            meet_gap(walk, &gap, at.seq > last && walk->follow);
        } else if (status == PQ_END) {
            if (!walk->follow || clock_wall() > until)
                return PQ_OK;
            if (!flush_output(reader))
                return error_system(error, "cannot write the output");
            pq_wait(reader, until == INT64_MAX ? -1 : 1000);
        } else if (status != PQ_OK && status != PQ_AGAIN) {
            return status;
        } else if (at.time > until || (at.seq > last && !walk->follow)) {
            return PQ_OK;
        } else if (status == PQ_OK &&
                   (!walk->visit(walk->context, reader, &product) ||
                    (__fpending(stdout) >= WALK_OUTPUT && !flush_output(reader)))) {
            return error_system(error, "cannot write the output");
        }
    }
}

int walk_run(product_walk *walk)
{
    pq_reader *reader = NULL;
    pq_stats stats;
    pq_error error;
    unsigned flags = PQ_READ_YIELDING | PQ_READ_SEGMENTS | (walk->reserved ? PQ_READ_RESERVED : 0) |
                     (walk->contents ? PQ_READ_PACING : PQ_READ_UNVERIFIED);
    pq_status status = pq_stat(walk->queue, &stats, &error);
    if (status == PQ_OK &&
        (status = pq_reader_new(walk->queue, walk->selection.selector, flags, &reader, &error)) ==
            PQ_OK &&
        (status = pq_reader_seek_time(reader, walk->selection.since, &error)) == PQ_OK)
        status = go_through(walk, reader, stats.newest_seq, &error);
    pq_reader_close(reader);
    return status == PQ_OK ? EXIT_DONE : cli_fail(&error);
}
