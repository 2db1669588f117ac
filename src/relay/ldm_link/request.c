/* REQUEST protocol=ldm: subscribes to an LDM, and puts what comes into the queue. The protocol
 * changes a feed's terms only by a new connection, so this hangs up whenever it wants that. */
#include "relay/ldm_link/workers.h"

#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/arrival.h"
#include "pq/inspect.h"
#include "relay/client/ldm/subscribe.h"
#include "relay/common/log.h"
#include "relay/ldm_link/caller.h"
#include "relay/ldm_link/lookout.h"
#include "relay/link/access.h"
#include "relay/link/queue_sink.h"

/* Standing by costs a round trip for each product. A link that falls this far behind its rivals
 * could not take over from them, so it carries products for a while. */
#define LATE MINUTE
#define CARRY_FOR (10 * MINUTE)

typedef struct request {
    ldm_caller link;
    ldm_class class;
    ldm_lookout lookout;
    ldm_place place;
    usw_standby standby;
    int64_t carry_until;
    uint32_t granted; /* 0 until it has connected, and after a failure */
    bool repeating;   /* after a rewind: neither history nor standby may keep products out */
} request;

static void find_rivals(request *self)
{
    const config *settings = self->link.worker->config;
    const config_line *line = self->link.worker->line;
    self->standby.rivals = access_overlaps(settings, CONFIG_REQUEST, &line->feed_set, line) ||
                           access_overlaps(settings, CONFIG_ACCEPT, &line->feed_set, NULL);
}

static bool is_stopped(void *context)
{
    request *self = context;
    worker_request news = worker_check(self->link.worker);
    if (news == WORKER_RELOAD)
        find_rivals(self);
    return news == WORKER_STOP;
}

static void set_repeating(request *self, bool repeating)
{
    pq_ignore_history(self->link.worker->queue, self->repeating = repeating);
    if (!repeating)
        pq_cursor_went_back(self->link.cursor);
}

static bool take_rewind(request *self)
{
    int64_t since;
    if (!pq_cursor_take_rewind(self->link.cursor, &since))
        return false;
    log_info("going back to %s", show_time(since).text);
    self->place = (ldm_place){.from = self->place.count ? since : MIN(since, self->place.from)};
    set_repeating(self, true);
    return true;
}

/* Whether the product just offered came by another way long ago. */
static bool is_late(const request *self)
{
    pq *queue = self->link.worker->queue;
    uint64_t seq = pq_seq_of(queue, self->place.last);
    pq_lag lag;
    return seq && pq_lag_after(queue, seq - 1, &lag, NULL) == PQ_OK && lag.oldest &&
           clock_wall() - lag.oldest > LATE;
}

static bool should_stand_by(request *self, const ldm_figures *figures, int64_t now)
{
    if (self->standby.on && is_late(self))
        self->carry_until = now + CARRY_FOR;
    if (!self->standby.rivals || self->repeating || now < self->carry_until)
        return false;
    return self->standby.on ? !figures->needed : usw_standby_is_due(&self->standby);
}

/* Asked only when a product has just been dealt with, so that each connection makes progress. */
static bool changes_role(request *self, const ldm_figures *figures, int64_t now)
{
    bool changes = should_stand_by(self, figures, now) != self->standby.on;
    if (changes)
        usw_standby_switch(&self->standby, !self->standby.on, now);
    return changes;
}

/* PQ_OK: call again at once. */
static pq_status receive(request *self, ldm_receiver *receiver, pq_error *error)
{
    const ldm_figures *figures = ldm_receiver_figures(receiver);
    ldm_lookout_begin(&self->lookout, &self->place);
    for (;;) {
        int64_t now = clock_steady();
        pq_status status = queue_events_gather(&self->link.events, error);
        self->link.events.room = self->link.events.synced = false;
        if (status == PQ_OK)
            status = ldm_receiver_step(receiver, now, error);
        if (status == PQ_OK)
            status = ldm_lookout_step(&self->lookout, receiver, error);
        link_counters_update(&self->link.report, &figures->link);
        bool moved = figures->place.count != self->place.count;
        self->place = figures->place;
        if (figures->caught_up && self->repeating)
            set_repeating(self, false);
        if (status != PQ_OK || take_rewind(self) || (moved && changes_role(self, figures, now)))
            return status;
        poll_set polled;
        poll_set_start(&polled, USW_NEVER);
        ldm_receiver_poll_on(receiver, &polled);
        ldm_lookout_poll_on(&self->lookout, &polled);
        queue_events_poll_on(&self->link.events, false, ldm_receiver_is_waiting(receiver), &polled);
        if ((status = dial_wait(&self->link.dial, &polled, error)) != PQ_OK)
            return status;
    }
}

static void note_connected(request *self, uint32_t granted)
{
    if (!self->granted) {
        row_clear_error(self->link.report.row);
        log_info("connected to %s by LDM's protocol, not held", self->link.peer.where.host);
    }
    if (granted != self->granted && granted != self->link.line->link.ldm_feeds)
        log_info("of the feeds requested, it grants only %s", feed_show_mask(granted).text);
    bool stood_by = self->granted && self->link.report.told.standby;
    link_counters_start(&self->link.report, self->link.report.row, "", false);
    self->link.report.told.standby = stood_by;
    self->granted = granted;
}

static pq_status call(request *self, ldm_connection *connection, pq_error *error)
{
    take_rewind(self);
    ldm_place_ask(&self->place, &self->class);
    ldm_message feedme = {.version = 6,
                          .procedure = LDM_FEEDME,
                          .class = &self->class,
                          .number = self->standby.on ? LDM_ALTERNATE : LDM_PRIMARY};
    uint32_t granted;
    pq_status status = ldm_subscribe(&self->link.dial, connection, &feedme, &granted, error);
    if (status == PQ_OK)
        note_connected(self, granted);
    return status;
}

static pq_status subscribe(request *self, pq_error *error)
{
    ldm_connection connection;
    pq_status status = call(self, &connection, error);
    if (status == PQ_OK) {
        pq *queue = self->link.worker->queue;
        queue_sink into = {
            .queue = queue, .cursor = self->link.cursor, .who = self->link.line->label};
        queue_sink_open(&into, &(usw_message){0});
        ldm_receiver *receiver =
            ldm_receiver_new(&(ldm_receiver_setup){.connection = &connection,
                                                   .sink = &into.sink,
                                                   .sender = self->link.peer.where.host,
                                                   .feeds = self->link.line->feeds,
                                                   .selection = self->link.selection,
                                                   .spool = pq_path(queue),
                                                   .timeout = self->link.peer.timeout,
                                                   .rate = &self->link.line->link.rate,
                                                   .start = &self->place,
                                                   .witness = &self->lookout.witness,
                                                   .standby = &self->standby});
        status = receive(self, receiver, error);
        ldm_receiver_free(receiver);
        queue_sink_close(&into);
    }
    ldm_connection_close(&connection);
    dial_hang_up(&self->link.dial);
    return status;
}

static pq_status ride_out(request *self, pq_status failure, pq_error *error)
{
    self->granted = 0;
    if (self->standby.on)
        usw_standby_switch(&self->standby, false, clock_steady());
    return ldm_caller_ride_out(&self->link, failure, error);
}

/* The place is stored at once, so that from= keeps its meaning through an outage. */
static pq_status find_place(request *self, pq_error *error)
{
    int64_t now = clock_wall();
    pq_position position = pq_cursor_position(self->link.cursor);
    self->place = ldm_place_of(&position, MIN(config_from_time(&self->link.line->from, now), now));
    position = ldm_place_position(&self->place);
    return pq_cursor_move(self->link.cursor, &position, error);
}

pq_status ldm_request_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    request state = {
        .class = {.to = LDM_TIME_END, .count = 1, .specs = {{.feeds = line->link.ldm_feeds}}},
        .standby = usw_standby_start(random_number())};
    text_copy(state.class.specs[0].pattern, sizeof state.class.specs[0].pattern,
              line->pattern ? line->pattern : ".*");
    pq_status status = ldm_caller_open(&state.link, self, is_stopped, error);
    ldm_lookout_open(&state.lookout, &state.link.peer, &state.class);
    find_rivals(&state);
    if (status == PQ_OK)
        status = find_place(&state, error);
    while (status == PQ_OK)
        if ((status = subscribe(&state, error)) != PQ_OK)
            status = ride_out(&state, status, error);
    ldm_lookout_close(&state.lookout);
    return ldm_caller_close(&state.link, status);
}
