#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "cli/ldm/remote.h"
#include "relay/client/ldm/push.h"
#include "relay/link/ldm/class.h"

#include <stdlib.h>

enum { QUEUE_ERROR = 2, SYSTEM_ERROR = 3, TIMED_OUT = 4, MISUSE = 6, INTERRUPTED = 7 };

typedef struct pusher {
    client_target peer;
    link_dial dial;
    selector *selection;
    uint32_t feeds;
    int64_t since, patience, interval;
    pq *queue;
    queue_events events;
    char *who;
    pq_position sent;
    int64_t last_contact;
    ldm_snag snag;
    bool lost;
} pusher;

static pq_status send_products(pusher *self, ldm_push *push, queue_source *from, pq_error *error)
{
    ldm_drops drops = {.who = self->who, .queue = self->queue, .receiver = self->peer.where.host};
    ldm_push_attach(push, queue_source_interface(from), drops, 0, &self->snag);
    const usw_figures *figures = ldm_sender_figures(push->sender);
    pq_status status;
    while ((status = ldm_push_follow(push, from, &self->events, error)) == PQ_OK &&
           !figures->finished)
        ;
    self->sent = *ldm_sender_acknowledged(push->sender);
    self->last_contact = clock_steady();
    self->lost |= ldm_sender_has_lost(push->sender);
    ldm_log(LDM_INFO, "sent %s", show_amount(figures->products, "product").text);
    return status;
}

static pq_status call_and_send(pusher *self, pq_error *error)
{
    queue_source_setup setup = {.queue = self->queue,
                                .selection = self->selection,
                                .relay = self->dial.host_name,
                                .receiver = self->peer.where.host,
                                .who = self->who,
                                .finite = !self->interval};
    ldm_push push;
    queue_source *from = NULL;
    pq_status status = ldm_push_open(&push, &self->dial, self->feeds, error);
    if (status == PQ_OK)
        status = queue_source_open(&setup, &self->sent, self->since, &from, error);
    if (status == PQ_OK)
        status = send_products(self, &push, from, error);
    ldm_push_close(&push);
    queue_source_close(from);
    return dial_finish(&self->dial, status, error);
}

static int push_queue(pusher *self)
{
    pq_error error, told = {0};
    pq_status status = queue_events_open(&self->events, self->queue, &error);
    self->last_contact = clock_steady();
    while (status == PQ_OK &&
           ((status = call_and_send(self, &error)) == PQ_NOT_FOUND || status == PQ_INVALID)) {
        if (clock_steady() - self->last_contact >= self->patience)
            return ldm_fail(&error, TIMED_OUT);
        if (strcmp(error.message, told.message) != 0)
            ldm_log(LDM_ERROR, "%s", error.message);
        told = error;
        self->dial.pause_max = status == PQ_INVALID ? MIN(self->patience, MINUTE / 2) : 0;
        status = dial_back_off(&self->dial, &error);
    }
    if (status == PQ_OK && self->lost)
        status = error_set(&error, PQ_GAP, "some products did not go");
    if (status == PQ_OK || status == PQ_INTERRUPTED)
        return status == PQ_OK ? 0 : INTERRUPTED;
    return ldm_fail(&error, status == PQ_DAMAGED ? QUEUE_ERROR : SYSTEM_ERROR);
}

static bool select_products(const ldm_args *args, pusher *self)
{
    feed_set feeds;
    pq_error error;
    pq_status status = feed_set_parse(args->flags['f'] ? args->flags['f'] : "ANY", &feeds, &error);
    if (status == PQ_OK && !feeds.mask)
        status = error_set(&error, PQ_INVALID, "-f: LDM's protocol has only LDM's feeds");
    if (status == PQ_OK)
        status =
            selector_add(&self->selection, ldm_feeds_text(self->feeds = feeds.mask, false).text,
                         args->flags['p'], NULL, 0, &error);
    return status == PQ_OK || ldm_fail(&error, false);
}

/* Without -d, it goes back no further than it would wait. */
static bool read_times(const ldm_args *args, pusher *self)
{
    if (!ldm_seconds(args, 'T', &self->patience) || !ldm_seconds(args, 'i', &self->interval) ||
        !ldm_seconds(args, 't', &self->peer.timeout))
        return false;
    int64_t earliest = self->since = args->flags['d'] ? 0 : MAX(clock_wall() - self->patience, 0);
    if (!ldm_offset(args, &self->since))
        return false;
    if (self->since < earliest)
        ldm_log(LDM_ERROR, "-o may not exceed -T, unless -d is given");
    return self->since >= earliest;
}

static int run(const ldm_args *args)
{
    pusher self = {.patience = HOUR, .interval = 15 * SECOND};
    int status = MISUSE;
    if (ldm_address(args, args->flags['h'], LDM_PORT, &self.peer) && read_times(args, &self) &&
        select_products(args, &self))
        status = ldm_open_queue(args, &self.queue) ? 0 : QUEUE_ERROR;
    if (!status) {
        self.dial = dial_start(&self.peer, -1);
        self.who = must_format("pqsend %s", endpoint_show(&self.peer.where).text);
        status = push_queue(&self);
        queue_events_close(&self.events);
        pq_close(self.queue);
    }
    selector_free(self.selection);
    free(self.who);
    return status;
}

const ldm_command pqsend_ldm = {"pqsend", "h:P:f:p:o:q:i:t:T:d",
                                "[-h host] [-P port] [-f feed] [-p pattern] [-o offset] [-q queue] "
                                "[-i interval] [-t timeout] [-T total] [-d]",
                                0, run};
