/* SEND protocol=ldm: pushes products to an LDM that has an ACCEPT line for us. The line's cursor
 * follows what the LDM has handled. It may hold the queue, and is never proof of delivery. */
#include "relay/ldm_link/workers.h"

#include "relay/client/ldm/push.h"
#include "relay/common/log.h"
#include "relay/ldm_link/caller.h"
#include "relay/link/away_holds.h"

#define PASS_TIME (50 * MILLISECOND)

typedef struct sending {
    ldm_caller link;
    const config *settings; /* as it was at the start */
    away_hold away;
    ldm_snag snag;
} sending;

/* While there is no link, the hold moves over what is not its own. A failure of the queue is met
 * again, and reported, by the next session. */
static bool is_stopped(void *context)
{
    sending *self = context;
    int64_t end = clock_steady() + PASS_TIME;
    while (self->link.line->hold.held && !self->link.dial.connected && clock_steady() < end &&
           away_hold_step(&self->away, self->link.worker->queue, self->link.cursor,
                          &(pq_error){0}) == PQ_AGAIN)
        ;
    return worker_check(self->link.worker) == WORKER_STOP;
}

static pq_status open_source(const sending *self, queue_source **from, pq_error *error)
{
    const config_line *line = self->link.line;
    queue_source_setup setup = {.queue = self->link.worker->queue,
                                .selection = self->link.selection,
                                .feeds = line->feeds,
                                .cursor = self->link.cursor,
                                .held = line->hold.held ? self->link.selection : NULL,
                                .unproven = true,
                                .relay = self->settings->name,
                                .receiver = self->link.peer.where.host,
                                .who = line->label};
    pq_position position = pq_cursor_position(self->link.cursor);
    return queue_source_open(&setup, &position, 0, from, error);
}

static pq_status send_products(sending *self, ldm_push *push, queue_source *from, pq_error *error)
{
    const config_line *line = self->link.line;
    ldm_drops drops = {.who = line->label,
                       .queue = self->link.worker->queue,
                       .cursor = self->link.cursor,
                       .receiver = self->link.peer.where.host,
                       .feeds = line->feeds};
    ldm_push_attach(push, queue_source_interface(from), drops, line->ldm_feed, &self->snag);
    link_counters_start(&self->link.report, self->link.report.row, "", line->hold.held);
    row_clear_error(self->link.report.row);
    log_info("connected to %s, %s", self->link.peer.where.host,
             line->hold.held ? "held" : "not held");
    pq_status status;
    do {
        status = ldm_push_follow(push, from, &self->link.events, error);
        link_counters_update(&self->link.report, ldm_sender_figures(push->sender));
    } while (status == PQ_OK);
    return status;
}

static pq_status call_and_send(sending *self, pq_error *error)
{
    const config_line *line = self->link.line;
    ldm_push push;
    queue_source *from = NULL;
    pq_status status =
        ldm_push_open(&push, &self->link.dial, line->feed_set.mask | line->ldm_feed, error);
    if (status == PQ_OK)
        status = open_source(self, &from, error);
    if (status == PQ_OK)
        status = send_products(self, &push, from, error);
    ldm_push_close(&push);
    queue_source_close(from);
    return ldm_caller_ride_out(&self->link, status, error);
}

pq_status ldm_send_run(worker *self, pq_error *error)
{
    sending state = {.settings = self->config};
    pq_status status = ldm_caller_open(&state.link, self, is_stopped, error);
    state.away = (away_hold){.lines = state.link.selection, .settled = true};
    while (status == PQ_OK)
        status = call_and_send(&state, error);
    return ldm_caller_close(&state.link, status);
}
