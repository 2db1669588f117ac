#include "relay/link/part_holds.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "relay/common/log.h"

#include <stdlib.h>
#include <string.h>

uint64_t part_request_of(const selector *selection)
{
    const char *request = selector_text_after_first(selection);
    return checksum_of(request, strlen(request) - strlen(selector_text_of_part(selection)));
}

part_taker part_of_hold(const pq_cursor_state *cursor)
{
    selector *selection = cursor->hold.held ? pq_cursor_request(cursor) : NULL;
    part_taker taker = {selector_part(selection), part_request_of(selection)};
    selector_free(selection);
    return taker;
}

static bool is_untaken_hold(const pq_cursor_state *cursor)
{
    return cursor->kind == PQ_CURSOR_SUBSCRIBER && !strcmp(cursor->name, UNTAKEN_PARTS);
}

/* Takes *place back to the hindmost hold of a part. False if there is none. */
static bool find_hindmost(const pq_cursor_state *cursors, size_t count, pq_position *place)
{
    bool any = false;
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++) {
        if (!is_untaken_hold(cursor) && !part_of_hold(cursor).share.of)
            continue;
        if (cursor->position.seq < place->seq)
            *place = cursor->position;
        any = true;
    }
    return any;
}

static pq_status hold_untaken(pq *queue, const pq_hold *bounds, const pq_position *place,
                              pq_error *error)
{
    pq_cursor *cursor = NULL;
    pq_status status =
        pq_cursor_declare(queue, PQ_CURSOR_SUBSCRIBER, UNTAKEN_PARTS, bounds, 0, error);
    if (status == PQ_OK)
        status = pq_cursor_borrow(queue, PQ_CURSOR_SUBSCRIBER, UNTAKEN_PARTS, &cursor, error);
    if (status == PQ_OK)
        status = pq_cursor_move(cursor, place, error);
    pq_cursor_close(cursor);
    return status;
}

/* Only the part changes here: narrowing accounts for any other edit. */
static pq_status store_part(pq_cursor *cursor, const selector *old, const selector *held,
                            pq_error *error)
{
    const char *before = selector_text(old);
    char *text =
        *selector_text_after_first(old)
            ? must_format("%.*s%s", (int)(strlen(before) - strlen(selector_text_of_part(old))),
                          before, selector_text_of_part(held))
            : must_format("%s%s", before,
                          old ? selector_text_after_first(held) : selector_text(held));
    selector *changed = NULL;
    pq_status status = selector_parse(text, &changed, error);
    if (status == PQ_OK)
        status = pq_cursor_select(cursor, changed, error);
    selector_free(changed);
    free(text);
    return status;
}

/* A newcomer has been owed nothing, so it does not keep the other parts back. */
static pq_status go_back(pq *queue, pq_cursor *cursor, const pq_hold *bounds, bool newcomer,
                         pq_error *error)
{
    pq_cursor_state *cursors;
    size_t count;
    pq_status status = pq_cursor_list(queue, &cursors, &count, error);
    if (status != PQ_OK)
        return status;
    pq_position own = pq_cursor_position(cursor), place = {.seq = UINT64_MAX};
    if (!find_hindmost(cursors, count, &place) || (!newcomer && own.seq < place.seq))
        place = own;
    free(cursors);
    status = hold_untaken(queue, bounds, &place, error);
    if (status == PQ_OK)
        status = pq_cursor_move(cursor, place.seq < own.seq ? &place : &own, error);
    return status == PQ_OK ? pq_sync(queue, error) : status;
}

pq_status part_holds_claim(pq *queue, pq_cursor *cursor, const pq_hold *bounds,
                           const selector *held, bool *moved, pq_error *error)
{
    char *stored = pq_cursor_selection(cursor, held);
    selector *old = NULL;
    selector_parse(stored ? stored : "", &old, NULL);
    free(stored);
    bool changed = strcmp(selector_text_of_part(old), selector_text_of_part(held)) != 0;
    *moved = changed && *selector_text_after_first(old);
    pq_status status = changed ? go_back(queue, cursor, bounds, !*moved, error) : PQ_OK;
    if (status == PQ_OK && changed)
        status = store_part(cursor, old, held, error);
    selector_free(old);
    return status;
}

/* A hold whose feed has a part that none takes; or NULL. */
static const pq_cursor_state *find_incomplete(const config *settings,
                                              const pq_cursor_state *cursors, size_t count)
{
    part_taker *takers = must_alloc(count + 1, sizeof *takers);
    for (size_t i = 0; i < count; i++)
        if (config_line_of_cursor(settings, &cursors[i]))
            takers[i] = part_of_hold(&cursors[i]);
    char *untaken = NULL;
    size_t i = 0;
    while (i < count && !(untaken = parts_untaken(takers, count, i)))
        i++;
    free(untaken);
    free(takers);
    return i < count ? &cursors[i] : NULL;
}

/* With no part left on any line, they stay, as any hold outlives its line. */
static pq_status end_replaced(pq *queue, const config *settings, const pq_cursor_state *cursors,
                              size_t count, pq_error *error)
{
    bool replaced = false;
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++)
        replaced |= config_line_of_cursor(settings, cursor) && part_of_hold(cursor).share.of;
    pq_status status = pq_sync(queue, error);
    for (size_t i = 0; i < count && replaced && status == PQ_OK; i++) {
        if (config_line_of_cursor(settings, &cursors[i]) || !part_of_hold(&cursors[i]).share.of)
            continue;
        status = pq_cursor_remove(queue, cursors[i].kind, cursors[i].name, error);
        if (status == PQ_OK)
            log_info("the hold for %s has ended, since others take its part", cursors[i].name);
    }
    if (status == PQ_OK)
        status = pq_cursor_remove(queue, PQ_CURSOR_SUBSCRIBER, UNTAKEN_PARTS, error);
    return status == PQ_BUSY || status == PQ_NOT_FOUND ? PQ_AGAIN : status;
}

pq_status part_holds_review(pq *queue, const config *settings, pq_error *error)
{
    pq_cursor_state *cursors;
    size_t count;
    pq_status status = pq_cursor_list(queue, &cursors, &count, error);
    if (status != PQ_OK)
        return status;
    bool in_force = false;
    for (size_t i = 0; i < count; i++)
        in_force |= is_untaken_hold(&cursors[i]);
    const pq_cursor_state *incomplete = find_incomplete(settings, cursors, count);
    if (incomplete && !in_force) {
        pq_position place = incomplete->position;
        find_hindmost(cursors, count, &place);
        status = hold_untaken(queue, &incomplete->hold, &place, error);
    } else if (!incomplete && in_force) {
        status = end_replaced(queue, settings, cursors, count, error);
    }
    free(cursors);
    return status == PQ_OK && incomplete ? PQ_AGAIN : status;
}
