/* A cursor in the hands of its worker. What is done to cursors by name is in table.c. */
#include "pq/cursor/internal.h"

#include "base/checksum.h"
#include "base/text.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/saved_position.h"
#include "pq/index/order.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/write/pace.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static pq_status take(pq *queue, pq_cursor_kind kind, const char *name, bool borrowed,
                      pq_cursor **opened, pq_error *error)
{
    file_cursor *stored;
    pq_status status = cursor_lock(queue, kind, name, &stored, error);
    if (status != PQ_OK)
        return status;
    handle_id opener = cursor_shared(queue, stored)->opener;
    pq_cursor *cursor = NULL;
    if (handle_lives(queue, opener)) {
        status = error_set(error, PQ_BUSY, "the cursor \"%s\" is in use by pid %d", name,
                           handle_entry(queue, opener)->pid);
    } else if (!(cursor = malloc(sizeof *cursor))) {
        status = error_system(error, "cannot open the cursor \"%s\"", name);
    } else {
        *cursor = (pq_cursor){.queue = queue,
                              .next = queue->open_cursors,
                              .stored = stored,
                              .position = position_current(stored).position,
                              .serial = position_live(queue, stored).serial,
                              .rewinds_taken = stored->rewinds_done,
                              .borrowed = borrowed};
        if (!borrowed)
            cursor_shared(queue, stored)->opener = queue->self;
        *opened = queue->open_cursors = cursor;
    }
    queue_unlock(queue);
    return status;
}

pq_status pq_cursor_open(pq *queue, pq_cursor_kind kind, const char *name, pq_cursor **opened,
                         pq_error *error)
{
    return take(queue, kind, name, false, opened, error);
}

pq_status pq_cursor_borrow(pq *queue, pq_cursor_kind kind, const char *name, pq_cursor **opened,
                           pq_error *error)
{
    return take(queue, kind, name, true, opened, error);
}

void pq_cursor_close(pq_cursor *cursor)
{
    if (!cursor)
        return;
    pq_cursor **link = &cursor->queue->open_cursors;
    while (*link != cursor)
        link = &(*link)->next;
    *link = cursor->next;
    if (!cursor->borrowed)
        cursor_shared(cursor->queue, cursor->stored)->opener = 0;
    free(cursor);
}

pq_position pq_cursor_position(const pq_cursor *cursor)
{
    return cursor->position;
}

static pq_status move(pq_cursor *cursor, const pq_position *position, bool behind, pq_error *error)
{
    pq *queue = cursor->queue;
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    if (position->seq != cursor->position.seq)
        cursor->stored->moved_at = order_now(queue);
    (behind ? position_move_behind : position_move)(queue, cursor->stored, position);
    cursor->serial = position_live(queue, cursor->stored).serial;
    if (position->seq >= cursor->stored->rewound_from ||
        memcmp(position->queue_id, cursor->position.queue_id, QUEUE_ID_SIZE) != 0)
        cursor->stored->rewound_from = 0;
    uint64_t from = cursor->position.seq;
    cursor->position = *position;
    queue_unlock(queue);
    if (cursor_holds(cursor->stored))
        event_signal(queue, PQ_EVENT_ROOM);
    else if (cursor->stored->kind == PQ_CURSOR_FILING)
        pace_note_move(queue, from, position->seq);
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

pq_status pq_cursor_pass(pq_cursor *cursor, uint64_t after, const pq_position *position,
                         pq_error *error)
{
    pq *queue = cursor->queue;
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    file_cursor *stored = cursor->stored;
    if (after < stored->passed_after || after > stored->passed_through)
        stored->passed_after = after;
    in_order();
    stored->passed_through = position->seq;
    bool sent_further = position_live(queue, stored).position.seq > position->seq;
    (sent_further ? position_move_behind : position_move)(queue, stored, position);
    cursor->serial = position_live(queue, stored).serial;
    cursor->position = *position;
    queue_unlock(queue);
    event_signal(queue, PQ_EVENT_ROOM);
    return PQ_OK;
}

pq_cursor_past pq_cursor_past_of(const pq_cursor *cursor)
{
    const file_cursor *stored = cursor->stored;
    return (pq_cursor_past){stored->declared_at, stored->released, stored->passed_after,
                            stored->passed_through};
}

void pq_cursor_swap_holder(pq_cursor *cursor, uint8_t holder[PQ_CURSOR_HOLDER_SIZE])
{
    uint8_t before[PQ_CURSOR_HOLDER_SIZE];
    memcpy(before, cursor->stored->holder, sizeof before);
    memcpy(cursor->stored->holder, holder, sizeof before);
    memcpy(holder, before, sizeof before);
}

void pq_cursor_step(pq_cursor *cursor, const pq_position *position, uint64_t note)
{
    position_step(cursor->queue, cursor->stored, position, note, ++cursor->serial);
}

pq_position pq_cursor_live(const pq_cursor *cursor, uint64_t *note)
{
    saved_position copy = position_live(cursor->queue, cursor->stored);
    if (note)
        *note = copy.note;
    return copy.position;
}

bool pq_cursor_holds(pq_cursor *cursor, uint64_t seq)
{
    if (queue_lock(cursor->queue, NULL) != PQ_OK)
        return true;
    bool holds = cursor_holds(cursor->stored) && seq > hold_start(cursor->stored);
    queue_unlock(cursor->queue);
    return holds;
}

static uint64_t check_of(const char *selection)
{
    return checksum_of(selection, strlen(selection));
}

/* A selection that is too long is stored as "#", the checksums of it and of its first clause with
 * the alternatives, and then its other clauses if they fit. */
#define ANYTHING "---"
enum { CHECK_END = 17, ABRIDGED_END = 33 };

static int first_length(const selector *selection)
{
    return (int)(selector_text_after_first(selection) - selector_text(selection));
}

static void abridge(const selector *selection, uint64_t check,
                    char text[PQ_CURSOR_SELECTION_MAX + 1])
{
    const char *rest = selector_text_after_first(selection);
    snprintf(text, PQ_CURSOR_SELECTION_MAX + 1, "#%016" PRIx64 "%016" PRIx64 "%s", check,
             checksum_of(selector_text(selection), (size_t)first_length(selection)),
             strlen(rest) <= PQ_CURSOR_SELECTION_MAX - ABRIDGED_END ? rest : ANYTHING);
}

static pq_status store_selection(pq_cursor *cursor, const selector *selection, bool proves,
                                 pq_error *error)
{
    const char *text = selector_text(selection);
    uint64_t check = check_of(text);
    char abridged[PQ_CURSOR_SELECTION_MAX + 1];
    if (strlen(text) > PQ_CURSOR_SELECTION_MAX) {
        abridge(selection, check, abridged);
        text = abridged;
    }
    pq_status status = queue_lock(cursor->queue, error);
    if (status != PQ_OK)
        return status;
    file_cursor *stored = cursor->stored;
    if (!proves)
        stored->proven_after = UINT64_MAX;
    else if (stored->proven_after == UINT64_MAX)
        stored->proven_after = cursor->position.seq;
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

pq_status pq_cursor_select(pq_cursor *cursor, const selector *selection, pq_error *error)
{
    return store_selection(cursor, selection, true, error);
}

pq_status pq_cursor_select_unproven(pq_cursor *cursor, const selector *selection, pq_error *error)
{
    return store_selection(cursor, selection, false, error);
}

bool pq_cursor_selected_otherwise(const pq_cursor *cursor, const selector *selection)
{
    uint64_t check = cursor->stored->selection_check;
    return check && check != check_of(selector_text(selection));
}

char *pq_cursor_selection(const pq_cursor *cursor, const selector *current)
{
    uint64_t check = cursor->stored->selection_check;
    char stored[PQ_CURSOR_SELECTION_MAX + 1], expected[sizeof stored], *text;
    text_copy(stored, sizeof stored, cursor->stored->selection);
    if (!check || check == check_of(stored))
        return strdup(check ? stored : "");
    abridge(current, check, expected);
    if (strlen(stored) < ABRIDGED_END || strncmp(stored, expected, CHECK_END) != 0)
        return NULL;
    bool same = strncmp(stored, expected, ABRIDGED_END) == 0;
    int length = asprintf(&text, "%.*s%s", same ? first_length(current) : INT_MAX,
                          same ? selector_text(current) : ANYTHING, stored + ABRIDGED_END);
    return length < 0 ? NULL : text;
}

selector *pq_cursor_request(const pq_cursor_state *state)
{
    char text[sizeof ANYTHING + sizeof state->selection];
    bool abridged = *state->selection == '#' && strlen(state->selection) >= ABRIDGED_END;
    snprintf(text, sizeof text, "%s%s", abridged ? ANYTHING : "",
             state->selection + (abridged ? ABRIDGED_END : 0));
    selector *selection;
    selector_parse(text, &selection, NULL);
    return selection;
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
