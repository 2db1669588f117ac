#include "relay/watch/delivery.h"

#include "base/alloc.h"
#include "relay/common/log.h"
#include "relay/watch/ask.h"

#include <stdlib.h>

enum { STEP = 1024 };

typedef struct hold {
    const pq_cursor_state *state;
    bool known; /* what it selects; a subscriber says so when it first connects */
    selector *selection;
} hold;

typedef enum outcome { AWAITED, PROVEN, LOST, UNWANTED } outcome;

/* A hold whose lines grant none of this feed will never bring proof, and is not waited for. */
static bool may_want(const watch_tree *tree, const pq_cursor_state *cursor)
{
    const config *settings = tree->self->config;
    bool has_line = false;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++) {
        if (!config_line_has_cursor(line, cursor->kind, cursor->name))
            continue;
        if (feed_sets_overlap(&line->feed_set, &tree->self->line->feed_set))
            return true;
        has_line = true;
    }
    return !has_line;
}

/* A file that was cut is lost with any of its segments, and proven only with all. */
static outcome judge(const hold *holds, size_t count, const pq_info *info, const ledger_row *row)
{
    uint64_t seq = row->seq, first = row->run.first_seq ? row->run.first_seq : seq;
    bool proven = false, lost = false, all_passed = true;
    for (const hold *one = holds; one < holds + count; one++) {
        bool passed = seq <= one->state->position.seq || seq <= one->state->lost_through;
        all_passed &= passed;
        if (one->known && !selector_matches(one->selection, info))
            continue;
        if (!passed)
            return AWAITED;
        lost |= first <= one->state->lost_through;
        proven |= first > one->state->proven_after;
    }
    return lost ? LOST : proven ? PROVEN : all_passed ? UNWANTED : AWAITED;
}

static pq_status settle_rows(watch_tree *tree, const hold *holds, size_t count, uint64_t durable)
{
    ledger_row row;
    for (int i = 0; i < STEP; i++) {
        if (!count || !ledger_first(tree->records, LEDGER_NEXT_QUEUED, &row))
            return PQ_END;
        pq_info info = {.id = row.path, .feed = tree->feed.name, .feed_mask = tree->feed.mask};
        outcome result = row.seq > durable ? AWAITED : judge(holds, count, &info, &row);
        if (result == AWAITED)
            return PQ_OK;
        if (result != PROVEN && tree->options->remove_after >= 0)
            log_warn("%s/%s is not removed, since %s; \"pqrelay resend\" sends it again",
                     tree->options->directory, row.path,
                     result == LOST ? "a hold may have lost it" : "no hold has acknowledged it");
        row.state = result == PROVEN ? LEDGER_DELIVERED : LEDGER_DONE;
        row.time = clock_wall();
        row.ask = row.time + (result == PROVEN ? ASK_PATIENCE : 0);
        ledger_put(tree->records, &row);
    }
    return PQ_AGAIN;
}

pq_status delivery_step(watch_tree *tree, uint64_t durable, pq_error *error)
{
    pq_cursor_state *cursors;
    size_t cursor_count, count = 0;
    pq_status status = pq_cursor_list(tree->self->queue, &cursors, &cursor_count, error);
    if (status != PQ_OK)
        return status;
    hold *holds = must_alloc(cursor_count + 1, sizeof *holds);
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + cursor_count; cursor++) {
        if (!cursor->hold.held || !may_want(tree, cursor))
            continue;
        hold *one = &holds[count++];
        one->state = cursor;
        one->known = cursor->proven_after != UINT64_MAX &&
                     selector_parse(cursor->selection, &one->selection, NULL) == PQ_OK;
    }
    status = settle_rows(tree, holds, count, durable);
    for (size_t i = 0; i < count; i++)
        selector_free(holds[i].selection);
    free(holds);
    free(cursors);
    return status;
}
