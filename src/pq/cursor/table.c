/* Declaring, listing, releasing and removing cursors, by name. */
#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/internal.h"
#include "pq/cursor/loss.h"
#include "pq/cursor/saved_position.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/sync/internal.h"
#include "pq/write/partial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Longer than any waiting insert takes to try again. */
#define BLOCKING_LASTS (3 * SECOND)

void pq_cursor_stored_name(const char *name, char stored[PQ_CURSOR_NAME_MAX + 1])
{
    enum { SUFFIX = 17 };
    size_t length = strlen(name);
    text_copy(stored, PQ_CURSOR_NAME_MAX + 1, name);
    if (length > PQ_CURSOR_NAME_MAX)
        snprintf(stored + PQ_CURSOR_NAME_MAX - SUFFIX, SUFFIX + 1, "~%016" PRIx64,
                 checksum_of(name, length));
}

const char *pq_cursor_kind_name(pq_cursor_kind kind)
{
    return kind == PQ_CURSOR_INBOUND  ? "inbound"
           : kind == PQ_CURSOR_FILING ? "filing"
                                      : "subscriber";
}

/* NULL if there is none. */
static file_cursor *cursor_find(const pq *queue, pq_cursor_kind kind, const char *name)
{
    char stored[PQ_CURSOR_NAME_MAX + 1];
    pq_cursor_stored_name(name, stored);
    FOR_EACH_CURSOR (queue, cursor) {
        if (cursor->kind == kind && strncmp(cursor->name, stored, sizeof stored) == 0)
            return cursor;
    }
    return NULL;
}

pq_status cursor_lock(pq *queue, pq_cursor_kind kind, const char *name, file_cursor **found,
                      pq_error *error)
{
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK || (*found = cursor_find(queue, kind, name)))
        return status;
    queue_unlock(queue);
    return error_set(error, PQ_NOT_FOUND, "the queue %s has no cursor \"%s\"", queue->path, name);
}

/* NULL if the table is full. */
static file_cursor *add(pq *queue, pq_cursor_kind kind, const char *name, const pq_position *start)
{
    uint32_t index = 0;
    while (index < PQ_CURSORS && queue->cursors[index].kind)
        index++;
    if (index == PQ_CURSORS)
        return NULL;
    file_cursor *cursor = &queue->cursors[index];
    int64_t now = order_now(queue);
    *cursor = (file_cursor){.salt = checksum_seeded(&now, sizeof now, cursor->salt),
                            .moved_at = now,
                            .declared_at = now};
    *cursor_shared(queue, cursor) = (shared_cursor){0};
    pq_cursor_stored_name(name, cursor->name);
    if (kind != PQ_CURSOR_INBOUND)
        position_move(queue, cursor, start);
    queue->shared->cursors_used = MAX(queue->shared->cursors_used, index + 1);
    in_order();
    cursor->kind = kind; /* the commit point */
    return cursor;
}

pq_status pq_cursor_declare(pq *queue, pq_cursor_kind kind, const char *name, const pq_hold *hold,
                            int64_t since, pq_error *error)
{
    pq_position start;
    for (;;) {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        start = order_position(queue, order_before_time(queue, since));
        if (!index_is_broken(queue))
            break;
        queue_unlock(queue);
    }
    file_cursor *cursor = cursor_find(queue, kind, name);
    if (cursor || (cursor = add(queue, kind, name, &start))) {
        cursor->max_bytes = hold ? hold->max_bytes : 0;
        cursor->max_age = hold ? hold->max_age : 0;
        cursor->held = hold && hold->held;
    }
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_ROOM);
    if (!cursor)
        return error_set(error, PQ_BUSY,
                         "no room for the cursor \"%s\": the queue %s has %d already; remove old "
                         "ones with \"pqrelay release\"",
                         name, queue->path, PQ_CURSORS);
    return PQ_OK;
}

pq_status pq_cursor_ask_rewind(pq *queue, pq_cursor_kind kind, const char *name, int64_t since,
                               pq_error *error)
{
    file_cursor *cursor;
    pq_status status = cursor_lock(queue, kind, name, &cursor, error);
    if (status != PQ_OK)
        return status;
    cursor->rewind_since = since;
    cursor->rewinds_asked++;
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_PRODUCTS);
    return PQ_OK;
}

static pq_lag lag_of(pq *queue, const file_cursor *cursor)
{
    if (cursor->kind == PQ_CURSOR_INBOUND)
        return (pq_lag){0};
    return order_after(queue, order_through_seq(queue, hold_start(cursor)));
}

pq_status pq_cursor_release(pq *queue, pq_cursor_kind kind, const char *name, pq_gap *gap,
                            pq_error *error)
{
    file_cursor *cursor;
    pq_status status = cursor_lock(queue, kind, name, &cursor, error);
    if (status != PQ_OK)
        return status;
    pq_lag held = lag_of(queue, cursor);
    pq_position newest = order_position(queue, queue->index->newest);
    *gap = (pq_gap){.reason = PQ_GAP_RELEASED};
    if (cursor_holds(cursor) && held.products) {
        gap->count = held.products;
        gap->from = held.oldest;
        gap->to = newest.time;
        gap_identify(gap, queue->identity.id, newest.seq);
        loss_log(queue, gap, name);
        cursor->released = newest.seq;
    }
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_ROOM);
    return PQ_OK;
}

pq_status pq_cursor_remove(pq *queue, pq_cursor_kind kind, const char *name, pq_error *error)
{
    pq_status status = sync_lock_for_change(queue, error);
    if (status != PQ_OK)
        return status;
    file_cursor *cursor = cursor_find(queue, kind, name);
    if (!cursor) {
        status = error_set(error, PQ_NOT_FOUND, "there is no cursor \"%s\"", name);
    } else if (handle_lives(queue, cursor_shared(queue, cursor)->opener)) {
        status = error_set(error, PQ_BUSY, "the cursor \"%s\" is in use", name);
    } else {
        partial_drop(queue, cursor);
        cursor->kind = 0;
    }
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_ROOM);
    return status;
}

static void describe(pq *queue, const file_cursor *cursor, pq_cursor_state *state)
{
    const shared_cursor *use = cursor_shared(queue, cursor);
    *state = (pq_cursor_state){.kind = (pq_cursor_kind)cursor->kind,
                               .hold = {cursor->held, cursor->max_bytes, cursor->max_age},
                               .position = position_current(cursor).position,
                               .lag = lag_of(queue, cursor),
                               .open = handle_lives(queue, use->opener),
                               .moved = cursor->moved_at,
                               .lost_through = MAX(cursor->lost_through, cursor->released)};
    text_copy(state->name, sizeof state->name, cursor->name);
    text_copy(state->selection, sizeof state->selection, cursor->selection);
    state->blocking =
        state->lag.products && use->blocked_at && clock_steady() - use->blocked_at < BLOCKING_LASTS;
    if (cursor->kind != PQ_CURSOR_INBOUND && state->position.seq < queue->marks->evicted.seq)
        state->lost_through = MAX(state->lost_through, queue->marks->evicted.seq);
    bool selected =
        cursor->selection_check == checksum_of(state->selection, strlen(state->selection));
    state->proven_after = selected ? MAX(cursor->proven_after, state->lost_through) : UINT64_MAX;
}

pq_status pq_cursor_list(pq *queue, pq_cursor_state **states, size_t *count, pq_error *error)
{
    for (;;) {
        pq_status status = queue_lock(queue, error);
        if (status != PQ_OK)
            return status;
        *count = 0;
        *states = malloc((MIN(queue->shared->cursors_used, PQ_CURSORS) + 1) * sizeof **states);
        if (!*states) {
            queue_unlock(queue);
            return error_system(error, "cannot list the cursors");
        }
        FOR_EACH_CURSOR (queue, cursor)
            describe(queue, cursor, &(*states)[(*count)++]);
        if (queue_unlock(queue))
            return PQ_OK;
        free(*states);
    }
}
