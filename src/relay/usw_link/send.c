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
    standing link;
    selector *selection;
    char *feeds, *relay, *label;
    usw_budget budget;
    away_hold away;
} push;

#define PASS_TIME (50 * MILLISECOND)

/* A failure of the queue is met again, and reported, by the next session. */
static void pass_unselected(standing *link)
{
    away_hold *away = &((push *)link)->away;
    int64_t end = clock_steady() + PASS_TIME;
    while (away_hold_step(away, link->self->queue, link->cursor, &(pq_error){0}) == PQ_AGAIN &&
           clock_steady() < end)
        ;
}

static pq_status send_products(standing *link, outlet *from, pq_error *error)
{
    pq_status status;
    do {
        outlet_make_way(from, link->dial.session, clock_steady());
        if ((status = standing_step(link, error)) != PQ_OK)
            break;
        usw_watch watch;
        usw_watch_start(&watch, USW_NEVER);
        news_watch(&link->news, true, false, &watch);
        status = dial_wait(&link->dial, &watch, error);
    } while (status == PQ_OK);
    return status;
}

static pq_status open_outlet(push *self, const grant *accepted, outlet **from, pq_error *error)
{
    standing *link = &self->link;
    outlet_setup setup = {.queue = link->self->queue,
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
    return outlet_open(&setup, &position, 0, from, error);
}

static pq_status call_and_send(standing *link, pq_error *error)
{
    push *self = (push *)link;
    bool held = link->self->line->hold.held;
    usw_message hello = standing_hello(link, USW_PUSH);
    hello.options |= held ? USW_HELD : 0;
    pq_status status = standing_call(link, &hello, error);
    if (status != PQ_OK)
        return status;

    away_hold_pause(&self->away);
    grant accepted;
    outlet *from = NULL;
    status = grant_parse(link->dial.welcome->grant, PATTERN_UNTRUSTED, &accepted, error);
    if (status == PQ_OK)
        status = open_outlet(self, &accepted, &from, error);
    else
        error_prefix(error, "its ACCEPT lines cannot be used");
    if (status == PQ_OK) {
        usw_sender_setup setup = {.hello = &hello,
                                  .welcome = link->dial.welcome,
                                  .source = outlet_source(from),
                                  .budget = &self->budget};
        standing_attach(link, usw_sender_new(&setup, clock_steady()), held);
        status = send_products(link, from, error);
    }
    dial_hang_up(&link->dial);
    outlet_close(from);
    grant_close(&accepted);
    return status;
}

pq_status push_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    push state = {.feeds = must_copy(line->feeds),
                  .relay = must_copy(self->config->name),
                  .label = must_copy(line->label)};
    pq_status status = selector_add(&state.selection, line->feeds, line->pattern, NULL, 0, error);
    state.away = (away_hold){.lines = state.selection, .who = state.label};
    state.link.while_down = line->hold.held ? pass_unselected : NULL;
    if (status == PQ_OK)
        status = standing_run(&state.link, self, BOARD_LINK_OUT, call_and_send, error);
    away_hold_pause(&state.away);
    selector_free(state.selection);
    free(state.feeds);
    free(state.relay);
    free(state.label);
    return status;
}
