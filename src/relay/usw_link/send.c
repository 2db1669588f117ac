/* SEND: connects to a relay that has an ACCEPT line for us, and sends it products. */
#include "relay/usw_link/workers.h"

#include "base/alloc.h"
#include "product/pattern.h"
#include "relay/link/away_holds.h"
#include "relay/link/queue_source.h"
#include "relay/usw_link/reconnect.h"
#include "usw/session/sender.h"

#include <stdlib.h>

/* The texts are copies, since a session outlasts reloads. */
typedef struct push {
    reconnecting_link link;
    selector *selection;
    char *feeds, *relay, *label;
    usw_budget budget;
    away_hold away;
} push;

#define PASS_TIME (50 * MILLISECOND)

/* A failure of the queue is met again, and reported, by the next session. */
static void pass_unselected(reconnecting_link *link)
{
    away_hold *away = &((push *)link)->away;
    int64_t end = clock_steady() + PASS_TIME;
    while (away_hold_step(away, link->self->queue, link->cursor, &(pq_error){0}) == PQ_AGAIN &&
           clock_steady() < end)
        ;
}

static pq_status send_products(reconnecting_link *link, queue_source *from, pq_error *error)
{
    pq_status status;
    do {
        queue_source_make_way(from, link->dial.session, clock_steady());
        if ((status = reconnect_step(link, error)) != PQ_OK)
            break;
        poll_set polled;
        poll_set_start(&polled, USW_NEVER);
        queue_events_poll_on(&link->events, true, false, &polled);
        status = reconnect_wait(link, &polled, error);
    } while (status == PQ_OK);
    return status;
}

static pq_status open_source(push *self, const grant *accepted, queue_source **from,
                             pq_error *error)
{
    reconnecting_link *link = &self->link;
    queue_source_setup setup = {.queue = link->self->queue,
                                .selection = self->selection,
                                .feeds = self->feeds,
                                .accepted = accepted,
                                .cursor = link->cursor,
                                .held = link->self->line->hold.held ? self->selection : NULL,
                                .relay = self->relay,
                                .receiver = link->peer_name,
                                .who = self->label};
    /* A receiver that keeps no position goes on from what it last acknowledged. */
    pq_position position = link->dial.welcome->position;
    if (!position_is_set(&position))
        position = pq_cursor_position(link->cursor);
    return queue_source_open(&setup, &position, 0, from, error);
}

static pq_status call_and_send(reconnecting_link *link, pq_error *error)
{
    push *self = (push *)link;
    bool held = link->self->line->hold.held;
    usw_message hello = reconnect_hello(link, USW_PUSH);
    hello.options |= held ? USW_HELD : 0;
    pq_status status = reconnect_call(link, &hello, error);
    if (status != PQ_OK)
        return status;

    away_hold_pause(&self->away);
    grant accepted;
    queue_source *from = NULL;
    status = grant_parse(link->dial.welcome->grant, PATTERN_UNTRUSTED, &accepted, error);
    if (status == PQ_OK)
        status = open_source(self, &accepted, &from, error);
    else
        error_prefix(error, "its ACCEPT lines cannot be used");
    if (status == PQ_OK) {
        usw_sender_setup setup = {.hello = &hello,
                                  .welcome = link->dial.welcome,
                                  .source = queue_source_interface(from),
                                  .budget = &self->budget};
        reconnect_attach(link, usw_sender_new(&setup, clock_steady()), held,
                         (link_scope){.selections = {self->selection}, .accepted = &accepted});
        status = send_products(link, from, error);
    }
    dial_hang_up(&link->dial);
    queue_source_close(from);
    grant_close(&accepted);
    return status;
}

pq_status send_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    push state = {.feeds = must_copy(line->feeds),
                  .relay = must_copy(self->config->name),
                  .label = must_copy(line->label)};
    pq_status status = selector_add(&state.selection, line->feeds, line->pattern, NULL, 0, error);
    state.away = (away_hold){.lines = state.selection, .who = state.label};
    state.link.while_down = line->hold.held ? pass_unselected : NULL;
    if (status == PQ_OK)
        status = reconnect_run(&state.link, self, ROW_LINK_OUT, call_and_send, error);
    away_hold_pause(&state.away);
    selector_free(state.selection);
    free(state.feeds);
    free(state.relay);
    free(state.label);
    return status;
}
