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
#include "relay/link/access.h"
#include "relay/link/ldm/receiver.h"
#include "relay/link/link_counters.h"
#include "relay/link/queue_events.h"
#include "relay/link/queue_sink.h"

#include <stdlib.h>

/* An LDM does not tell a reader that its queue has overtaken it. Resuming shows that, so a link
 * does after it has stalled, and now and then while it is behind. */
#define STALL_MAX (5 * SECOND)
#define BEHIND_MAX (5 * MINUTE)

/* Standing by costs a round trip for each product. A link that falls this far behind its rivals
 * could not take over from them, so it carries products for a while. */
#define LATE MINUTE
#define CARRY_FOR (10 * MINUTE)

/* Each call costs an LDM a process, and each refusal a line in its log. */
#define REFUSED_PAUSE_MAX (30 * SECOND)

typedef struct request {
    worker *worker;
    const config_line *line; /* as it was at the start */
    selector *selection;
    pq_cursor *cursor;
    queue_events events;
    client_target peer;
    link_dial dial;
    link_counters report;
    ldm_place place;
    usw_standby standby;
    int64_t carry_until, caught_up_at;
    uint32_t granted; /* 0 until it has connected, and after a failure */
    bool repeating;   /* after a rewind: neither history nor standby may keep products out */
} request;

static void find_rivals(request *self)
{
    const config *settings = self->worker->config;
    const config_line *line = self->worker->line;
    self->standby.rivals = access_overlaps(settings, CONFIG_REQUEST, &line->feed_set, line) ||
                           access_overlaps(settings, CONFIG_ACCEPT, &line->feed_set, NULL);
}

static bool is_stopped(void *context)
{
    request *self = context;
    worker_request news = worker_check(self->worker);
    if (news == WORKER_RELOAD)
        find_rivals(self);
    return news == WORKER_STOP;
}

static void set_repeating(request *self, bool repeating)
{
    pq_ignore_history(self->worker->queue, self->repeating = repeating);
    if (!repeating)
        pq_cursor_went_back(self->cursor);
}

static bool take_rewind(request *self)
{
    int64_t since;
    if (!pq_cursor_take_rewind(self->cursor, &since))
        return false;
    log_info("going back to %s", show_time(since).text);
    self->place = (ldm_place){.from = self->place.count ? since : MIN(since, self->place.from)};
    set_repeating(self, true);
    return true;
}

/* Whether the product just offered came by another way long ago. */
static bool is_late(const request *self)
{
    pq *queue = self->worker->queue;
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
static bool must_call_again(request *self, const ldm_figures *figures, int64_t now)
{
    if (should_stand_by(self, figures, now) != self->standby.on) {
        usw_standby_switch(&self->standby, !self->standby.on, now);
        return true;
    }
    return figures->stalled >= STALL_MAX ||
           (!self->standby.on && now - self->caught_up_at >= BEHIND_MAX);
}

/* PQ_OK: call again at once. */
static pq_status receive(request *self, ldm_receiver *receiver, pq_error *error)
{
    const ldm_figures *figures = ldm_receiver_figures(receiver);
    for (self->caught_up_at = clock_steady();;) {
        int64_t now = clock_steady();
        pq_status status = queue_events_gather(&self->events, error);
        self->events.room = self->events.synced = false;
        if (status == PQ_OK)
            status = ldm_receiver_step(receiver, now, error);
        link_counters_update(&self->report, &figures->link);
        bool moved = figures->place.count != self->place.count;
        self->place = figures->place;
        if (figures->caught_up)
            self->caught_up_at = now;
        if (figures->caught_up && self->repeating)
            set_repeating(self, false);
        if (status != PQ_OK || take_rewind(self) || (moved && must_call_again(self, figures, now)))
            return status;
        poll_set polled;
        poll_set_start(&polled, USW_NEVER);
        ldm_receiver_poll_on(receiver, &polled);
        queue_events_poll_on(&self->events, false, ldm_receiver_is_waiting(receiver), &polled);
        if ((status = dial_wait(&self->dial, &polled, error)) != PQ_OK)
            return status;
    }
}

static void note_connected(request *self, uint32_t granted)
{
    if (!self->granted) {
        row_clear_error(self->report.row);
        log_info("connected to %s by LDM's protocol, not held", self->peer.where.host);
    }
    if (granted != self->granted && granted != self->line->link.ldm_feeds)
        log_info("of the feeds requested, it grants only %s", feed_show_mask(granted).text);
    bool stood_by = self->granted && self->report.told.standby;
    link_counters_start(&self->report, self->report.row, "", false);
    self->report.told.standby = stood_by;
    self->granted = granted;
}

static pq_status call(request *self, ldm_connection *connection, pq_error *error)
{
    const config_line *line = self->line;
    ldm_class class = {.to = LDM_TIME_END, .count = 1, .specs = {{line->link.ldm_feeds}}};
    text_copy(class.specs[0].pattern, sizeof class.specs[0].pattern,
              line->pattern ? line->pattern : ".*");
    take_rewind(self);
    ldm_place_ask(&self->place, &class);
    ldm_message feedme = {.version = 6,
                          .procedure = LDM_FEEDME,
                          .class = &class,
                          .number = self->standby.on ? LDM_ALTERNATE : LDM_PRIMARY};
    uint32_t granted;
    pq_status status = ldm_subscribe(&self->dial, connection, &feedme, &granted, error);
    if (status == PQ_OK)
        note_connected(self, granted);
    return status;
}

static pq_status subscribe(request *self, pq_error *error)
{
    ldm_connection connection;
    pq_status status = call(self, &connection, error);
    if (status == PQ_OK) {
        pq *queue = self->worker->queue;
        queue_sink into = {.queue = queue, .cursor = self->cursor, .who = self->line->label};
        queue_sink_open(&into, &(usw_message){0});
        ldm_receiver *receiver =
            ldm_receiver_new(&(ldm_receiver_setup){.connection = &connection,
                                                   .sink = &into.sink,
                                                   .sender = self->peer.where.host,
                                                   .feeds = self->line->feeds,
                                                   .selection = self->selection,
                                                   .spool = pq_path(queue),
                                                   .timeout = self->peer.timeout,
                                                   .rate = &self->line->link.rate,
                                                   .start = &self->place,
                                                   .standby = &self->standby});
        status = receive(self, receiver, error);
        ldm_receiver_free(receiver);
        queue_sink_close(&into);
    }
    ldm_connection_close(&connection);
    dial_hang_up(&self->dial);
    return status;
}

static pq_status ride_out(request *self, pq_status failure, pq_error *error)
{
    link_counters_down(&self->report);
    link_counters_fail(&self->report, error);
    self->granted = 0;
    if (self->standby.on)
        usw_standby_switch(&self->standby, false, clock_steady());
    self->dial.pause_max = failure == PQ_INVALID ? REFUSED_PAUSE_MAX : 0;
    return dial_back_off(&self->dial, error);
}

/* The place is stored at once, so that from= keeps its meaning through an outage. */
static pq_status open_cursor(request *self, pq_error *error)
{
    const config_line *line = self->line;
    pq_status status =
        pq_cursor_open(self->worker->queue, PQ_CURSOR_INBOUND, line->cursor, &self->cursor, error);
    if (status != PQ_OK)
        return status;
    int64_t from = line->from.kind == FROM_NOW   ? clock_wall()
                   : line->from.kind == FROM_AGO ? clock_wall() - line->from.ago
                                                 : 0;
    pq_position position = pq_cursor_position(self->cursor);
    self->place = ldm_place_of(&position, from);
    position = ldm_place_position(&self->place);
    return pq_cursor_move(self->cursor, &position, error);
}

pq_status ldm_request_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    request state = {.worker = self,
                     .line = line,
                     .peer = {.where = line->link.peer,
                              .timeout = line->link.timeout,
                              .stopped = is_stopped,
                              .context = &state},
                     .standby = usw_standby_start(random_number())};
    state.dial = dial_start(&state.peer, self->signal_fd);
    state.report.row = counters_claim(self->counters, ROW_LINK_IN, line->link.name,
                                      endpoint_show(&line->link.peer).text, true);
    find_rivals(&state);
    pq_status status = queue_events_open(&state.events, self->queue, error);
    if (status == PQ_OK)
        status = selector_add(&state.selection, line->feeds, line->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = open_cursor(&state, error);
    while (status == PQ_OK) {
        status = subscribe(&state, error);
        if (status == PQ_END || status == PQ_NOT_FOUND || status == PQ_INVALID)
            status = ride_out(&state, status, error);
    }
    link_counters_down(&state.report);
    pq_cursor_close(state.cursor);
    selector_free(state.selection);
    queue_events_close(&state.events);
    return status == PQ_INTERRUPTED ? PQ_OK : status;
}
