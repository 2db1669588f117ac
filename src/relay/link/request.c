/* REQUEST: subscribes to an upstream, and puts what comes into the queue. */
#include "relay/link/workers.h"

#include "base/units.h"
#include "pq/arrival.h"
#include "relay/link/access.h"
#include "relay/link/inlet.h"
#include "relay/link/standing.h"
#include "relay/log.h"
#include "usw/receiver.h"

#include <stdio.h>

#define REWIND_POLL SECOND

typedef struct request {
    standing link;
    /* A rewind is asked of the upstream, and is then under way up to where the link had been. */
    enum { FORWARD, REWIND_ASKED, REWINDING } rewind;
    int64_t rewind_since;
    pq_position rewind_end;
} request;

static bool take_rewind(request *self)
{
    if (!pq_cursor_take_rewind(self->link.cursor, &self->rewind_since))
        return false;
    log_info("going back to %s", show_time(self->rewind_since).text);
    if (self->rewind == FORWARD)
        self->rewind_end = pq_cursor_position(self->link.cursor);
    self->rewind = REWIND_ASKED;
    pq_ignore_history(self->link.self->queue, true);
    return true;
}

static void follow_rewind(request *self, const pq_position *position)
{
    if (self->rewind == FORWARD || !position_is_set(position))
        return;
    self->rewind = REWINDING;
    if (position->seq < self->rewind_end.seq &&
        !memcmp(position->queue_id, self->rewind_end.queue_id, QUEUE_ID_SIZE))
        return;
    self->rewind = FORWARD;
    pq_ignore_history(self->link.self->queue, false);
    self->link.reloaded = true;
}

static void say_where_to_start(const request *self, usw_message *hello)
{
    const config_from *from = &self->link.self->line->from;
    if (self->rewind == REWIND_ASKED) {
        hello->position = (pq_position){0};
        hello->since = MAX(self->rewind_since, 0);
    } else if (from->kind == FROM_NOW) {
        hello->since = INT64_MAX;
    } else if (from->kind == FROM_AGO) {
        hello->ago = MAX(from->ago, 1);
    }
}

static void set_policy(const request *self)
{
    const config *settings = self->link.self->config;
    const config_line *line = self->link.self->line;
    bool rivals = access_overlaps(settings, CONFIG_REQUEST, &line->feed_set, line) ||
                  access_overlaps(settings, CONFIG_ACCEPT, &line->feed_set, NULL);
    usw_receiver_set_policy(self->link.dial.session,
                            (usw_receiver_policy){.credit_max = USW_CREDIT_MAX,
                                                  .may_stand_by = self->rewind == FORWARD,
                                                  .rivals = rivals});
}

static void warn_of_narrowing(const standing *link)
{
    const char *granted = link->dial.welcome->feeds;
    feed_set feeds;
    if (granted && feed_set_parse(granted, &feeds, NULL) == PQ_OK &&
        !feed_set_covers(&feeds, &link->self->line->feed_set))
        log_info("of the feeds requested, its ALLOW line grants only %s", granted);
}

static pq_status receive(request *self, const inlet *into, pq_error *error)
{
    standing *link = &self->link;
    link->reloaded = true;
    for (;;) {
        if (link->reloaded)
            set_policy(self);
        link->reloaded = false;
        pq_status status = standing_step(link, error);
        follow_rewind(self, &into->position);
        if (status != PQ_OK || take_rewind(self))
            return status;
        usw_watch watch;
        usw_watch_start(&watch, clock_steady() + REWIND_POLL);
        news_watch(&link->news, false, usw_receiver_is_waiting(link->dial.session), &watch);
        if ((status = dial_wait(&link->dial, &watch, error)) != PQ_OK)
            return status;
    }
}

static pq_status subscribe(standing *link, pq_error *error)
{
    request *self = (request *)link;
    const config_line *line = link->self->line;
    char who[BOARD_NAME_SIZE], advice[sizeof link->name + 64];
    snprintf(who, sizeof who, "%s", line->label);
    snprintf(advice, sizeof advice, "add hold-for=%s to its ALLOW line, or enlarge its queue",
             link->name);
    inlet into = {.queue = link->self->queue, .cursor = link->cursor, .who = who};

    take_rewind(self);
    usw_message hello = standing_hello(link, USW_SUBSCRIBE);
    hello.options |= line->link.need_hold ? USW_NEED_HOLD : 0;
    inlet_open(&into, &hello);
    say_where_to_start(self, &hello);
    pq_status status = standing_call(link, &hello, error);
    if (status != PQ_OK)
        return status;

    into.held = link->dial.welcome->options & USW_HELD;
    into.advice = into.held ? NULL : advice;
    usw_receiver_setup setup = {&hello, link->dial.welcome, &into.sink};
    standing_attach(link, usw_receiver_new(&setup, clock_steady()), into.held);
    warn_of_narrowing(link);
    status = receive(self, &into, error);
    inlet_close(&into);
    dial_hang_up(&link->dial);
    return status;
}

pq_status request_run(worker *self, pq_error *error)
{
    request state = {.rewind = FORWARD};
    return standing_run(&state.link, self, BOARD_LINK_IN, subscribe, error);
}
