/* REQUEST: subscribes to an upstream, and puts what comes into the queue. */
#include "relay/usw_link/workers.h"

#include "base/units.h"
#include "pq/arrival.h"
#include "relay/common/log.h"
#include "relay/link/access.h"
#include "relay/link/queue_sink.h"
#include "relay/usw_link/reconnect.h"
#include "usw/session/receiver.h"

#include <stdio.h>

#define REWIND_POLL SECOND

typedef struct request {
    reconnecting_link link;
    selector *selection;
    bool rewind_wanted; /* until the upstream has gone back */
    int64_t rewind_since;
    bool repeating; /* products come again, so neither history nor standby may keep them out */
} request;

static bool take_rewind(request *self)
{
    if (!pq_cursor_take_rewind(self->link.cursor, &self->rewind_since))
        return false;
    log_info("going back to %s", show_time(self->rewind_since).text);
    return self->rewind_wanted = true;
}

/* `position` is the session's, and is not set before its first parcel. */
static void follow_rewind(request *self, const pq_position *position)
{
    reconnecting_link *link = &self->link;
    if (self->rewind_wanted && position_is_set(position)) {
        self->rewind_wanted = false;
        pq_cursor_went_back(link->cursor);
    }
    bool repeating = pq_cursor_is_repeating(link->cursor);
    link->reloaded |= repeating != self->repeating;
    pq_ignore_history(link->self->queue, self->repeating = repeating);
}

/* from= counts from when the line first ran, however long it takes to get a position. */
static void say_where_to_start(const request *self, usw_message *hello)
{
    const config_from *from = &self->link.self->line->from;
    int64_t began = pq_cursor_past_of(self->link.cursor).declared_at;
    if (began && !position_is_set(&hello->position))
        hello->waited = MAX(clock_wall() - began, 1);
    if (from->kind == FROM_NOW || from->kind == FROM_AGO)
        hello->ago = MAX(hello->waited + (from->kind == FROM_AGO ? from->ago : 0), 1);
    int64_t start = hello->ago ? clock_wall() - hello->ago : hello->since;
    if (self->rewind_wanted && (position_is_set(&hello->position) || self->rewind_since < start)) {
        hello->options |= USW_REWIND;
        hello->since = MAX(self->rewind_since, 0);
        hello->ago = 0;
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
                                                  .may_stand_by = !self->repeating,
                                                  .rivals = rivals});
}

static void warn_of_narrowing(const reconnecting_link *link)
{
    const char *granted = link->dial.welcome->feeds;
    feed_set feeds;
    if (granted && feed_set_parse(granted, &feeds, NULL) == PQ_OK &&
        !feed_set_covers(&feeds, &link->self->line->feed_set))
        log_info("of the feeds requested, its ALLOW line grants only %s", granted);
}

static pq_status receive(request *self, const queue_sink *into, pq_error *error)
{
    reconnecting_link *link = &self->link;
    link->reloaded = true;
    for (;;) {
        if (link->reloaded)
            set_policy(self);
        link->reloaded = false;
        pq_status status = reconnect_step(link, error);
        follow_rewind(self, &into->position);
        if (status != PQ_OK || take_rewind(self))
            return status;
        poll_set polled;
        poll_set_start(&polled, clock_steady() + REWIND_POLL);
        queue_events_poll_on(&link->events, false, usw_receiver_is_waiting(link->dial.session),
                             &polled);
        if ((status = reconnect_wait(link, &polled, error)) != PQ_OK)
            return status;
    }
}

static pq_status subscribe(reconnecting_link *link, pq_error *error)
{
    request *self = (request *)link;
    const config_line *line = link->self->line;
    char who[ROW_NAME_SIZE], advice[sizeof link->name + 64];
    snprintf(who, sizeof who, "%s", line->label);
    snprintf(advice, sizeof advice, "add hold-for=%s to its ALLOW line, or enlarge its queue",
             link->name);
    queue_sink into = {.queue = link->self->queue, .cursor = link->cursor, .who = who};

    take_rewind(self);
    follow_rewind(self, &into.position);
    usw_message hello = reconnect_hello(link, USW_SUBSCRIBE);
    hello.options |= line->link.need_hold ? USW_NEED_HOLD : 0;
    hello.part = line->link.share.number;
    hello.parts = line->link.share.of;
    queue_sink_open(&into, &hello);
    say_where_to_start(self, &hello);
    pq_status status = reconnect_call(link, &hello, error);
    if (status != PQ_OK)
        return status;
    if (link->dial.welcome->parts != hello.parts) {
        dial_hang_up(&link->dial);
        return error_set(error, PQ_INVALID, "it runs a release too old for part=; upgrade it");
    }

    into.held = link->dial.welcome->options & USW_HELD;
    into.advice = into.held ? NULL : advice;
    usw_receiver_setup setup = {&hello, link->dial.welcome, &into.sink};
    reconnect_attach(link, usw_receiver_new(&setup, clock_steady()), into.held,
                     (link_scope){.selections = {self->selection}});
    warn_of_narrowing(link);
    status = receive(self, &into, error);
    queue_sink_close(&into);
    dial_hang_up(&link->dial);
    return status;
}

pq_status request_run(worker *self, pq_error *error)
{
    request state = {0};
    const config_line *line = self->line;
    pq_status status = selector_add(&state.selection, line->feeds, line->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = reconnect_run(&state.link, self, ROW_LINK_IN, subscribe, error);
    selector_free(state.selection);
    return status;
}
