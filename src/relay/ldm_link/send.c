/* SEND protocol=ldm: pushes products to an LDM that has an ACCEPT line for us. The line's cursor
 * follows what the LDM has handled. It may hold the queue, and is never proof of delivery. */
#include "relay/ldm_link/workers.h"

#include "relay/client/ldm/push.h"
#include "relay/common/log.h"
#include "relay/link/away_holds.h"
#include "relay/link/link_counters.h"

#define PASS_TIME (50 * MILLISECOND)
#define REFUSED_PAUSE_MAX (30 * SECOND)

typedef struct sending {
    worker *worker;
    const config *settings; /* these two are as they were at the start */
    const config_line *line;
    selector *selection;
    pq_cursor *cursor;
    queue_events events;
    client_target peer;
    link_dial dial;
    link_counters report;
    away_hold away;
} sending;

/* While there is no link, the hold moves over what is not its own. A failure of the queue is met
 * again, and reported, by the next session. */
static bool is_stopped(void *context)
{
    sending *self = context;
    int64_t end = clock_steady() + PASS_TIME;
    while (self->line->hold.held && !self->dial.connected && clock_steady() < end &&
           away_hold_step(&self->away, self->worker->queue, self->cursor, &(pq_error){0}) ==
               PQ_AGAIN)
        ;
    return worker_check(self->worker) == WORKER_STOP;
}

static pq_status open_source(const sending *self, queue_source **from, pq_error *error)
{
    const config_line *line = self->line;
    queue_source_setup setup = {.queue = self->worker->queue,
                                .selection = self->selection,
                                .feeds = line->feeds,
                                .cursor = self->cursor,
                                .held = line->hold.held ? self->selection : NULL,
                                .unproven = true,
                                .relay = self->settings->name,
                                .receiver = self->peer.where.host,
                                .who = line->label};
    pq_position position = pq_cursor_position(self->cursor);
    return queue_source_open(&setup, &position, 0, from, error);
}

static pq_status send_products(sending *self, ldm_push *push, queue_source *from, pq_error *error)
{
    const config_line *line = self->line;
    ldm_drops drops = {.who = line->label,
                       .queue = self->worker->queue,
                       .cursor = self->cursor,
                       .receiver = self->peer.where.host,
                       .feeds = line->feeds};
    ldm_push_attach(push, queue_source_interface(from), drops, line->ldm_feed);
    link_counters_start(&self->report, self->report.row, "", line->hold.held);
    row_clear_error(self->report.row);
    log_info("connected to %s, %s", self->peer.where.host, line->hold.held ? "held" : "not held");
    pq_status status;
    do {
        status = ldm_push_follow(push, from, &self->events, error);
        link_counters_update(&self->report, ldm_sender_figures(push->sender));
    } while (status == PQ_OK);
    return status;
}

static pq_status call_and_send(sending *self, pq_error *error)
{
    const config_line *line = self->line;
    ldm_push push;
    queue_source *from = NULL;
    pq_status status =
        ldm_push_open(&push, &self->dial, line->feed_set.mask | line->ldm_feed, error);
    if (status == PQ_OK)
        status = open_source(self, &from, error);
    if (status == PQ_OK)
        status = send_products(self, &push, from, error);
    ldm_push_close(&push);
    queue_source_close(from);
    link_counters_down(&self->report);
    if (status != PQ_NOT_FOUND && status != PQ_INVALID)
        return status;
    link_counters_fail(&self->report, error);
    self->dial.pause_max = status == PQ_INVALID ? REFUSED_PAUSE_MAX : 0;
    return dial_back_off(&self->dial, error);
}

pq_status ldm_send_run(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    sending state = {.worker = self,
                     .settings = self->config,
                     .line = line,
                     .peer = {.where = line->link.peer,
                              .rate = line->link.rate,
                              .timeout = line->link.timeout,
                              .stopped = is_stopped,
                              .context = &state}};
    state.dial = dial_start(&state.peer, -1);
    state.report.row = counters_claim(self->counters, ROW_LINK_OUT, line->link.name,
                                      endpoint_show(&line->link.peer).text, true);
    pq_status status = queue_events_open(&state.events, self->queue, error);
    if (status == PQ_OK)
        status = selector_add(&state.selection, line->feeds, line->pattern, NULL, 0, error);
    state.away = (away_hold){.lines = state.selection, .settled = true};
    if (status == PQ_OK)
        status =
            pq_cursor_open(self->queue, PQ_CURSOR_SUBSCRIBER, line->cursor, &state.cursor, error);
    while (status == PQ_OK)
        status = call_and_send(&state, error);
    pq_cursor_close(state.cursor);
    selector_free(state.selection);
    queue_events_close(&state.events);
    return status == PQ_INTERRUPTED ? PQ_OK : status;
}
