/* How far the rules have come, down to the action in hand. It is kept in the cursor's live
 * position, so that after a kill no finished action is repeated and a partial append is undone. */
#pragma once

#include "pq/cursor.h"

enum { PROGRESS_OFFSET_BITS = 44 };

#define PROGRESS_NO_OFFSET ((UINT64_C(1) << PROGRESS_OFFSET_BITS) - 1)

typedef struct rule_progress {
    pq_cursor *cursor;    /* NULL: nothing outlives the process */
    pq_position position; /* all up to here is done */
    uint64_t action;      /* tags the rule in hand for the next product, in 20 bits; 0: none */
    uint64_t offset;      /* the size of that rule's file before it appended */
} rule_progress;

static inline void rule_progress_load(rule_progress *steps)
{
    uint64_t note;
    steps->position = pq_cursor_live(steps->cursor, &note);
    steps->action = note >> PROGRESS_OFFSET_BITS;
    steps->offset = note & PROGRESS_NO_OFFSET;
}

static inline void rule_progress_note(rule_progress *steps, uint64_t action, uint64_t offset)
{
    steps->action = action;
    steps->offset = offset < PROGRESS_NO_OFFSET ? offset : PROGRESS_NO_OFFSET;
    if (steps->cursor)
        pq_cursor_step(steps->cursor, &steps->position,
                       action << PROGRESS_OFFSET_BITS | steps->offset);
}

static inline void rule_progress_advance(rule_progress *steps, pq_position position)
{
    steps->position = position;
    rule_progress_note(steps, 0, PROGRESS_NO_OFFSET);
}
