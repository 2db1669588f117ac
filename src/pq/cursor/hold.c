#include "pq/cursor/hold.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/cursor/loss.h"
#include "pq/cursor/saved_position.h"
#include "pq/index/order.h"
#include "product/description.h"

uint64_t hold_start(const file_cursor *cursor)
{
    uint64_t seq = position_current(cursor).position.seq;
    return MAX(seq, cursor->released);
}

static uint64_t hold_allows(pq *queue, const file_cursor *cursor, uint64_t incoming)
{
    uint64_t moved = order_through_seq(queue, hold_start(cursor)), surplus = 0, expired = 0;
    if (cursor->max_bytes)
        surplus = order_leaving_bytes(queue, cursor->max_bytes - MIN(incoming, cursor->max_bytes));
    if (cursor->max_age > 0)
        expired = order_before_time(queue, order_now(queue) - cursor->max_age);
    return MAX(moved, MAX(surplus, expired));
}

uint64_t holds_allow(pq *queue, uint64_t incoming)
{
    uint64_t allowed = queue->index->newest;
    FOR_EACH_CURSOR (queue, cursor) {
        uint64_t own = cursor_holds(cursor) ? hold_allows(queue, cursor, incoming) : allowed;
        allowed = MIN(allowed, own);
    }
    return allowed;
}

bool holds_fill_local_share(pq *queue, uint64_t incoming)
{
    bool receives = false;
    FOR_EACH_CURSOR (queue, cursor)
        receives |= cursor->kind == PQ_CURSOR_INBOUND;
    if (!receives)
        return false;
    uint64_t allowed = holds_allow(queue, incoming), entries = queue->index->newest - allowed;
    uint64_t bytes = order_after(queue, allowed).bytes + entries * 2 * DESCRIPTION_MIN;
    return entries &&
           (bytes + incoming > queue->limits.size / 2 || entries >= queue->limits.slots / 2);
}

void holds_blame(pq *queue, uint64_t incoming, pq_error *reason)
{
    uint64_t allowed = holds_allow(queue, incoming);
    pq_lag held = order_after(queue, allowed);
    FOR_EACH_CURSOR (queue, cursor) {
        if (!cursor_holds(cursor) || hold_allows(queue, cursor, incoming) != allowed)
            continue;
        cursor_shared(queue, cursor)->blocked_at = clock_steady();
        error_fill(reason, PQ_BUSY,
                   "no room in the queue %s: the hold for %.*s keeps %s (%s); bring that "
                   "reader back, or let go of them with \"pqrelay release\"",
                   queue->path, PQ_CURSOR_NAME_MAX, cursor->name,
                   show_amount(held.products, "product").text, show_size(held.bytes).text);
    }
}

void holds_log_overruns(pq *queue)
{
    FOR_EACH_CURSOR (queue, cursor) {
        if (!cursor_holds(cursor) || !(cursor->max_bytes || cursor->max_age) ||
            hold_start(cursor) >= queue->marks->evicted.seq)
            continue;
        pq_position position = position_current(cursor).position;
        pq_gap gap = loss_by_eviction(queue, &position), whole = {.reason = gap.reason};
        gap_identify(&whole, queue->identity.id, position.seq); /* one entry, however it grows */
        memcpy(gap.id, whole.id, sizeof gap.id);
        char name[PQ_CURSOR_NAME_MAX + 1];
        text_copy(name, sizeof name, cursor->name);
        loss_log(queue, &gap, name);
    }
}

void holds_log_replacement(pq *old, pq *replacement)
{
    pq_position newest = order_position(old, old->index->newest);
    FOR_EACH_CURSOR (old, cursor) {
        pq_lag held = order_after(old, order_through_seq(old, hold_start(cursor)));
        if (!cursor_holds(cursor) || !held.products)
            continue;
        pq_gap gap = {.reason = PQ_GAP_REPLACED,
                      .count = held.products,
                      .from = held.oldest,
                      .to = newest.time};
        gap_identify(&gap, old->identity.id, newest.seq);
        char name[PQ_CURSOR_NAME_MAX + 1];
        text_copy(name, sizeof name, cursor->name);
        loss_log(replacement, &gap, name);
    }
}
