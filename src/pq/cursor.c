/* A cursor in the hands of its worker. What is done to cursors by name is in cursor_table.c. */
#include "pq/open_cursor.h"

#include "base/checksum.h"
#include "base/text.h"
#include "pq/futex.h"
#include "pq/hold.h"
#include "pq/lock.h"
#include "pq/mark.h"
#include "pq/order.h"
#include "pq/seat.h"

#include <stdlib.h>

pq_status pq_cursor_open(pq *queue, pq_cursor_kind kind, const char *name, pq_cursor **opened,
                         pq_error *error)
{
    file_cursor *stored;
    pq_status status = cursor_lock(queue, kind, name, &stored, error);
    if (status != PQ_OK)
        return status;
    token opener = cursor_shared(queue, stored)->opener;
    pq_cursor *cursor = NULL;
    if (token_lives(queue, opener)) {
        status = error_set(error, PQ_BUSY, "the cursor \"%s\" is in use by pid %d", name,
                           seat_of(queue, opener)->pid);
    } else if (!(cursor = malloc(sizeof *cursor))) {
        status = error_system(error, "cannot open the cursor \"%s\"", name);
    } else {
        *cursor = (pq_cursor){.queue = queue,
                              .next = queue->open_cursors,
                              .stored = stored,
                              .position = mark_current(stored).position,
                              .stamp = mark_live(queue, stored).stamp,
                              .rewinds_taken = stored->rewinds_done};
        cursor_shared(queue, stored)->opener = queue->self;
        *opened = queue->open_cursors = cursor;
    }
    queue_unlock(queue);
    return status;
}

void pq_cursor_close(pq_cursor *cursor)
{
    if (!cursor)
        return;
    pq_cursor **link = &cursor->queue->open_cursors;
    while (*link != cursor)
        link = &(*link)->next;
    *link = cursor->next;
    cursor_shared(cursor->queue, cursor->stored)->opener = 0;
    free(cursor);
}

pq_position pq_cursor_position(const pq_cursor *cursor)
{
    return cursor->position;
}

pq_position pq_cursor_durable(const pq_cursor *cursor)
{
    return cursor->durable;
}

static pq_status move(pq_cursor *cursor, const pq_position *position, bool behind, pq_error *error)
{
    pq *queue = cursor->queue;
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    if (position->seq != cursor->position.seq)
        cursor->stored->moved_at = order_now(queue);
    (behind ? mark_move_behind : mark_move)(queue, cursor->stored, position);
    cursor->stamp = mark_live(queue, cursor->stored).stamp;
    if (position->seq >= cursor->stored->rewound_from ||
        memcmp(position->queue_id, cursor->position.queue_id, QUEUE_ID_SIZE) != 0)
        cursor->stored->rewound_from = 0;
    cursor->position = *position;
    queue_unlock(queue);
    if (cursor_holds(cursor->stored))
        bell_ring(queue, PQ_BELL_ROOM);
    return PQ_OK;
}

pq_status pq_cursor_move(pq_cursor *cursor, const pq_position *position, pq_error *error)
{
    return move(cursor, position, false, error);
}

pq_status pq_cursor_move_behind(pq_cursor *cursor, const pq_position *position, pq_error *error)
{
    return move(cursor, position, true, error);
}

void pq_cursor_step(pq_cursor *cursor, const pq_position *position, uint64_t note)
{
    mark_step(cursor->queue, cursor->stored, position, note, ++cursor->stamp);
}

pq_position pq_cursor_live(const pq_cursor *cursor, uint64_t *note)
{
    cursor_mark mark = mark_live(cursor->queue, cursor->stored);
    if (note)
        *note = mark.note;
    return mark.position;
}

bool pq_cursor_holds(pq_cursor *cursor, uint64_t seq)
{
    if (queue_lock(cursor->queue, NULL) != PQ_OK)
        return true;
    bool holds = cursor_holds(cursor->stored) && seq > hold_start(cursor->stored);
    queue_unlock(cursor->queue);
    return holds;
}

pq_status pq_cursor_select(pq_cursor *cursor, const selector *selection, pq_error *error)
{
    const char *text = selector_text(selection);
    size_t length = strlen(text);
    uint64_t check = length <= PQ_CURSOR_SELECTION_MAX ? checksum_of(text, length) : 0;
    pq_status status = queue_lock(cursor->queue, error);
    if (status != PQ_OK)
        return status;
    file_cursor *stored = cursor->stored;
    if (stored->selection_check != check) {
        stored->proven_after = MAX(stored->proven_after, cursor->position.seq);
        in_order();
        stored->selection_check = check;
    }
    if (strncmp(stored->selection, text, sizeof stored->selection) != 0)
        text_copy(stored->selection, sizeof stored->selection, text);
    queue_unlock(cursor->queue);
    return PQ_OK;
}

void pq_cursor_lost(pq_cursor *cursor, uint64_t seq)
{
    cursor->stored->lost_through = MAX(cursor->stored->lost_through, seq);
    in_order();
}

bool pq_cursor_take_rewind(pq_cursor *cursor, int64_t *since)
{
    file_cursor *stored = cursor->stored;
    uint64_t asked = stored->rewinds_asked;
    if (asked == cursor->rewinds_taken)
        return false;
    cursor->rewinds_taken = asked;
    stored->rewound_from = MAX(stored->rewound_from, cursor->position.seq);
    *since = stored->rewind_since;
    return true;
}

void pq_cursor_went_back(pq_cursor *cursor)
{
    cursor->stored->rewinds_done = cursor->rewinds_taken;
}

bool pq_cursor_is_repeating(const pq_cursor *cursor)
{
    return cursor->stored->rewound_from;
}
