#include "relay/link/away_holds.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "pq/reader.h"
#include "relay/link/access.h"

#include <stdlib.h>

#define LOOK_EVERY (250 * MILLISECOND)
#define LOOK_SOON (5 * MILLISECOND)
#define TURN_TIME (10 * MILLISECOND)

struct away_entry {
    char *name;
    away_hold hold;
    bool empty, busy;
};

/* The stored selection, with today's lines in place of its own. PQ_END: it has them already.
 * PQ_NOT_FOUND: it cannot be read, and the subscriber's next session finds any change. */
static pq_status with_request(const selector *lines, const pq_cursor *cursor, selector **selection)
{
    char *stored = pq_cursor_selection(cursor, lines);
    selector *old = NULL;
    pq_status status = PQ_NOT_FOUND;
    if (stored && selector_parse(stored, &old, NULL) == PQ_OK) {
        char *text = must_format("%s%s", selector_text(lines), selector_text_after_first(old));
        if (!strcmp(text, stored))
            status = PQ_END;
        else if (selector_parse(text, selection, NULL) == PQ_OK)
            status = PQ_OK;
        free(text);
    }
    selector_free(old);
    free(stored);
    return status;
}

/* Until this is done, the hold may have products that only its earlier lines selected. */
static pq_status settle(away_hold *self, pq *queue, pq_cursor *cursor, pq_error *error)
{
    pq_status status = PQ_OK;
    if (!self->change) {
        status = with_request(self->lines, cursor, &self->selection);
        self->settled = status == PQ_END;
        if (status != PQ_OK)
            return self->settled ? PQ_OK : status;
        status =
            narrowing_open(queue, cursor, self->selection, NULL, self->who, &self->change, error);
    }
    if (status == PQ_OK && (status = narrowing_step(self->change, error)) == PQ_OK)
        status = pq_cursor_select(cursor, self->selection, error);
    if (status != PQ_AGAIN)
        away_hold_pause(self);
    self->settled = status == PQ_OK;
    return status;
}

static pq_status pass_unselected(pq_reader *reader, pq_cursor *cursor, pq_error *error)
{
    pq_position start = pq_cursor_position(cursor);
    uint64_t released = pq_cursor_past_of(cursor).released;
    if (released > start.seq) {
        start.seq = released;
        start.time = 0;
        start.proof = 0;
    }
    pq_status status = pq_reader_seek(reader, &start, error);
    if (status != PQ_OK || pq_reader_finds_replacement(reader))
        return status;
    pq_product product;
    pq_status found = pq_read(reader, &product, NULL, error);
    bool stopped = found == PQ_OK || found == PQ_GAP;
    if (!stopped && found != PQ_AGAIN && found != PQ_END)
        return found;
    pq_position end = stopped ? pq_reader_position_before(reader) : pq_reader_position(reader);
    if (end.seq > start.seq && (status = pq_cursor_pass(cursor, start.seq, &end, error)) != PQ_OK)
        return status;
    return stopped ? PQ_OK : found;
}

pq_status away_hold_step(away_hold *self, pq *queue, pq_cursor *cursor, pq_error *error)
{
    pq_status status = self->settled ? PQ_OK : settle(self, queue, cursor, error);
    if (status != PQ_OK)
        return status == PQ_NOT_FOUND ? PQ_OK : status;
    pq_reader *reader = NULL;
    status =
        pq_reader_new(queue, self->lines,
                      PQ_READ_UNVERIFIED | PQ_READ_YIELDING | PQ_READ_SEGMENTS | PQ_READ_RESERVED,
                      &reader, error);
    if (status == PQ_OK)
        status = pass_unselected(reader, cursor, error);
    pq_reader_close(reader);
    return status;
}

void away_hold_pause(away_hold *self)
{
    narrowing_close(self->change);
    selector_free(self->selection);
    self->change = NULL;
    self->selection = NULL;
}

static pq_status add_hold(away_holds *self, const config *settings, const char *name,
                          pq_error *error)
{
    for (size_t i = 0; i < self->count; i++)
        if (!strcmp(self->entries[i].name, name))
            return PQ_OK;
    self->entries = must_resize(self->entries, self->count + 1, sizeof *self->entries);
    struct away_entry *entry = &self->entries[self->count++];
    *entry = (struct away_entry){must_copy(name), .hold.who = must_format("subscriber %s", name)};
    return access_select_held(settings, name, NULL, &entry->hold.lines, error);
}

pq_status away_holds_load(away_holds *self, const config *settings, pq_error *error)
{
    away_holds_close(self);
    pq_status status = PQ_OK;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        for (size_t i = 0;
             line->kind == CONFIG_ALLOW && i < line->access.hold_for_count && status == PQ_OK; i++)
            status = add_hold(self, settings, line->access.hold_for[i], error);
    return status;
}

void away_holds_close(away_holds *self)
{
    for (struct away_entry *entry = self->entries; self->count--; entry++) {
        away_hold_pause(&entry->hold);
        selector_free(entry->hold.lines);
        free(entry->hold.who);
        free(entry->name);
    }
    free(self->entries);
    *self = (away_holds){0};
}

/* PQ_BUSY (its subscriber is here, or no reader is to be had) and PQ_NOT_FOUND (it was released
 * before a reload) are no failures. */
static pq_status step_entry(struct away_entry *entry, pq *queue, pq_error *error)
{
    pq_cursor *cursor = NULL;
    pq_status status = pq_cursor_borrow(queue, PQ_CURSOR_SUBSCRIBER, entry->name, &cursor, error);
    if (status == PQ_OK)
        status = away_hold_step(&entry->hold, queue, cursor, error);
    else
        away_hold_pause(&entry->hold);
    pq_cursor_close(cursor);
    entry->empty = status == PQ_END;
    entry->busy = status == PQ_AGAIN;
    return entry->empty || entry->busy || status == PQ_BUSY || status == PQ_NOT_FOUND ? PQ_OK
                                                                                      : status;
}

pq_status away_holds_step(away_holds *self, pq *queue, bool products, int64_t now, pq_error *error)
{
    if (products && self->any_empty)
        self->due = MIN(self->due, self->looked + LOOK_SOON);
    if (now < self->due)
        return PQ_OK;
    for (; self->next < self->count; self->next++) {
        if (clock_steady() - now > TURN_TIME && self->next)
            return PQ_OK;
        pq_status status = step_entry(&self->entries[self->next], queue, error);
        if (status != PQ_OK)
            return status;
    }
    bool any_busy = self->any_empty = false;
    for (size_t i = 0; i < self->count; i++) {
        self->any_empty |= self->entries[i].empty;
        any_busy |= self->entries[i].busy;
    }
    self->next = 0;
    self->looked = now;
    self->due = !self->count ? INT64_MAX : any_busy ? now : now + LOOK_EVERY;
    return PQ_OK;
}

bool away_holds_watch(const away_holds *self, poll_set *polled)
{
    poll_set_until(polled, self->due);
    return self->any_empty && self->due > self->looked + LOOK_SOON;
}
