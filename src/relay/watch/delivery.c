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

struct delivery {
    watch_tree *tree;
    uint64_t durable;
    pq_cursor_state *cursors;
    size_t count;
    hold holds[];
};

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

pq_status delivery_open(watch_tree *tree, uint64_t durable, delivery **opened, pq_error *error)
{
    pq_cursor_state *cursors;
    size_t cursor_count;
    pq_status status = pq_cursor_list(tree->self->queue, &cursors, &cursor_count, error);
    if (status != PQ_OK)
        return status;
    delivery *look = *opened = must_alloc(1, sizeof *look + cursor_count * sizeof(hold));
    *look = (delivery){tree, durable, cursors, 0};
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + cursor_count; cursor++) {
        if (!cursor->hold.held || !may_want(tree, cursor))
            continue;
        hold *one = &look->holds[look->count++];
        one->state = cursor;
        one->known = cursor->proven_after != UINT64_MAX &&
                     selector_parse(cursor->selection, &one->selection, NULL) == PQ_OK;
    }
    return PQ_OK;
}

void delivery_close(delivery *look)
{
    if (!look)
        return;
    for (size_t i = 0; i < look->count; i++)
        selector_free(look->holds[i].selection);
    free(look->cursors);
    free(look);
}

bool delivery_settle(const delivery *look, ledger_row *row)
{
    const watch_tree *tree = look->tree;
    if (!look->count || row->state != LEDGER_QUEUED || row->seq > look->durable)
        return false;
    pq_info info = {.id = row->path, .feed = tree->feed.name, .feed_mask = tree->feed.mask};
    outcome result = judge(look->holds, look->count, &info, row);
    if (result == AWAITED)
        return false;
    if (result != PROVEN && tree->options->remove_after >= 0)
        log_warn("%s/%s is not removed, since %s; \"pqrelay resend\" sends it again",
                 tree->options->directory, row->path,
                 result == LOST ? "a hold may have lost it" : "no hold has acknowledged it");
    row->state = result == PROVEN ? LEDGER_DELIVERED : LEDGER_DONE;
    row->time = clock_wall();
    row->ask = row->time + (result == PROVEN ? ASK_PATIENCE : 0);
    return true;
}

static pq_status settle_rows(const delivery *look)
{
    ledger_row row;
    for (int i = 0; i < STEP; i++) {
        if (!look->count || !ledger_first(look->tree->records, LEDGER_NEXT_QUEUED, &row))
            return PQ_END;
        if (!delivery_settle(look, &row))
            return PQ_OK;
        ledger_put(look->tree->records, &row);
    }
    return PQ_AGAIN;
}

pq_status delivery_step(watch_tree *tree, uint64_t durable, pq_error *error)
{
    delivery *look = NULL;
    pq_status status = delivery_open(tree, durable, &look, error);
    if (status == PQ_OK)
        status = settle_rows(look);
    delivery_close(look);
    return status;
}
