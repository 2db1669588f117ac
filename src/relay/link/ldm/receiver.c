#include "relay/link/ldm/receiver.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "net/tcp.h"
#include "relay/common/path.h"
#include "relay/link/ldm/offers.h"
#include "usw/session/flow/pacer.h"

#include <stdlib.h>

#define ROOM_POLL (100 * MILLISECOND)
#define ABSENT_POLL (10 * MILLISECOND)
#define SYNC_POLL (2 * MILLISECOND)
#define LONG_WAIT (5 * SECOND)
#define TICK (500 * MILLISECOND)
/* A NULLPROC that comes first, and sooner than this, only tests the connection. */
#define GREETING_WITHIN (10 * SECOND)

/* A product of up to half the input needs no spool. */
enum { INPUT_SIZE = 8 * 1024 * 1024, READS_A_STEP = 8 };

struct ldm_receiver {
    ldm_receiver_setup setup;
    ldm_figures figures;
    ldm_offers offers;
    char *spool;

    ldm_message message;
    bool unanswered; /* the message is a call that awaits its reply */
    bool filling;    /* its content belongs to the open offer */
    bool reading;    /* nothing but the socket is awaited */
    uint64_t calls;
    usw_pacer pacer;
    usw_allowance allowance;
    pq_position durable;
    int64_t began, due, ticked, listening_since, waiting_since;
};

ldm_receiver *ldm_receiver_new(const ldm_receiver_setup *setup)
{
    ldm_receiver *self = must_alloc(1, sizeof *self);
    self->setup = *setup;
    self->spool = path_folder_of(setup->spool);
    self->figures.link.streams = 1;
    self->figures.place = self->offers.place = setup->start ? *setup->start : (ldm_place){0};
    self->figures.place.known = self->offers.place.known = false;
    self->allowance.pacer = &self->pacer;
    self->offers.setup = &self->setup;
    self->offers.intake =
        ldm_intake_new(&(ldm_intake_setup){setup->sink, &self->figures.link, setup->standby,
                                           self->spool, setup->spilled, setup->notices});
    self->began = self->listening_since = clock_steady();
    ldm_input_grow(&setup->connection->input, INPUT_SIZE);
    return self;
}

void ldm_receiver_free(ldm_receiver *self)
{
    if (!self)
        return;
    ldm_intake_free(self->offers.intake);
    free(self->spool);
    free(self);
}

static pq_status flush(ldm_receiver *self, bool caught_up, pq_error *error)
{
    pq_status status = ldm_intake_flush(self->offers.intake, error);
    if (status != PQ_OK)
        return status;
    self->figures.place = self->offers.place;
    pq_position position = ldm_place_position(&self->figures.place);
    return self->setup.sink->advance(self->setup.sink, &position, caught_up, error);
}

static pq_status sync_some(ldm_receiver *self, int64_t now, pq_error *error)
{
    usw_sink *sink = self->setup.sink;
    return sink->durable ? sink->durable(sink, now, &self->durable, &self->due, error) : PQ_OK;
}

/* PQ_AGAIN: not yet. */
static pq_status settle_flush(ldm_receiver *self, int64_t now, pq_error *error)
{
    pq_status status = self->setup.start ? PQ_OK : sync_some(self, now, error);
    if (status != PQ_OK)
        return status;
    if (!self->setup.start && self->durable.seq < self->figures.place.count) {
        self->due = now + SYNC_POLL;
        return PQ_AGAIN;
    }
    self->figures.caught_up = self->calls > 1 || now - self->began > GREETING_WITHIN;
    return flush(self, self->figures.caught_up, error);
}

/* Leaves the offer open if its content is to be sent. PQ_AGAIN: a rival may yet bring it. */
static pq_status settle_offer(ldm_receiver *self, int64_t now, pq_error *error)
{
    ldm_offers *offer = &self->offers;
    usw_sink *sink = self->setup.sink;
    usw_standby *standby = self->setup.standby;
    size_t known = 0;
    if (offer->wanted && sink->notice) {
        pq_status status =
            sink->notice(sink, &(usw_product){.info = offer->info}, 1, &known, error);
        if (status != PQ_OK)
            return status;
    }
    if (offer->wanted && !known && standby && standby->on && !self->figures.needed) {
        if (sink->is_arriving(sink, offer->info.signature, now - SECOND))
            usw_standby_progress(standby);
        /* However long that takes, an LDM waits only a minute for the reply. */
        if (!usw_standby_absent(standby, now) && now - self->setup.connection->heard < MINUTE / 2) {
            self->due = now + ABSENT_POLL;
            return PQ_AGAIN;
        }
        self->figures.needed = true;
    }
    if (standby)
        usw_standby_progress(standby);
    if (known)
        ldm_intake_count(offer->intake, offer->info.size, true);
    if (known || !offer->wanted)
        ldm_offer_close(offer);
    return offer->open ? ldm_offer_fill(offer, "", 0, error) : PQ_OK;
}

static pq_status answer(ldm_receiver *self, int64_t now, pq_error *error)
{
    const ldm_message *call = &self->message;
    ldm_message reply = ldm_reply_to(call);
    reply.status = call->status;
    pq_status status = PQ_OK;
    if (call->status == LDM_SUCCESS && call->procedure == LDM_NULLPROC) {
        status = settle_flush(self, now, error);
    } else if (call->status == LDM_SUCCESS && call->procedure == LDM_COMINGSOON) {
        status = settle_offer(self, now, error);
        reply.code = self->offers.open ? LDM_OK : LDM_DONT_SEND;
    }
    if (status != PQ_OK)
        return status;
    self->unanswered = false;
    /* If the sender has gone, what it sent first can still be read. */
    status = ldm_connection_send(self->setup.connection, &reply, error);
    return status == PQ_END ? PQ_OK : status;
}

static pq_status take_product(ldm_receiver *self, const ldm_message *call, pq_error *error)
{
    ldm_offers *offer = &self->offers;
    if (call->status == LDM_BAD_ARGUMENTS && call->procedure != LDM_BLKDATA) {
        ldm_offer_unreadable(offer, &call->info);
        return PQ_OK;
    }
    if (call->procedure == LDM_BLKDATA) {
        self->filling = offer->open;
        bool same = !memcmp(call->info.signature, offer->info.signature, PQ_SIGNATURE_SIZE);
        if (offer->open && (call->status != LDM_SUCCESS || !same))
            return error_set(error, PQ_INVALID, "it sent another product than it announced");
        return PQ_OK;
    }
    if (self->setup.notices != (call->procedure == LDM_NOTIFICATION))
        return error_set(error, PQ_INVALID, "it mixed up products and their descriptions");
    ldm_offer_open(offer, &call->info);
    self->filling = call->procedure == LDM_HEREIS;
    if (!self->setup.notices)
        return PQ_OK;
    ldm_offer_close(offer);
    if (offer->wanted)
        ldm_intake_add(offer->intake, &offer->info, NULL);
    return PQ_OK;
}

static bool is_streamed(uint32_t procedure)
{
    return procedure == LDM_HEREIS || procedure == LDM_BLKDATA || procedure == LDM_NOTIFICATION;
}

static pq_status take_call(ldm_receiver *self, ldm_message *call, pq_error *error)
{
    self->calls++;
    self->filling = false;
    if (call->status != LDM_SUCCESS && call->status != LDM_BAD_ARGUMENTS)
        return PQ_OK;
    if (is_streamed(call->procedure) || call->procedure == LDM_COMINGSOON) {
        self->figures.caught_up = false;
        return take_product(self, call, error);
    }
    if (call->procedure != LDM_NULLPROC)
        call->status = LDM_NO_PROCEDURE;
    return PQ_OK;
}

static pq_status take(ldm_receiver *self, pq_error *error)
{
    ldm_message *message = &self->message;
    if (message->kind == LDM_REPLY)
        return PQ_OK;
    pq_status status = message->kind == LDM_CALL ? take_call(self, message, error) : PQ_OK;
    if (status == PQ_OK && self->filling)
        status = ldm_offer_fill(&self->offers, message->data, message->size, error);
    self->filling &= self->offers.open;
    self->unanswered =
        !message->rest && (message->version != 6 || !is_streamed(message->procedure));
    return status;
}

/* Keeps what came before the fault. */
static pq_status give_up(ldm_receiver *self, pq_status status)
{
    if (status == PQ_INVALID)
        flush(self, false, &(pq_error){0});
    return status;
}

/* An LDM cannot be asked to go slower, but TCP makes it. */
static pq_status read_paced(ldm_receiver *self, int64_t now, pq_error *error)
{
    ldm_connection *connection = self->setup.connection;
    if (now < self->allowance.ready) {
        self->due = MIN(self->due, self->allowance.ready);
        return PQ_AGAIN;
    }
    self->pacer.rate = self->setup.rate ? timetable_rate(self->setup.rate) : 0;
    connection->read_max = usw_allowance_quantum(&self->allowance);
    uint64_t before = connection->wire_bytes;
    pq_status status = ldm_connection_read(connection, error);
    usw_allowance_spend(&self->allowance, connection->wire_bytes - before, now);
    self->reading = status == PQ_AGAIN;
    return status;
}

static pq_status read_more(ldm_receiver *self, unsigned *reads, int64_t now, pq_error *error)
{
    ldm_connection *connection = self->setup.connection;
    pq_status status = flush(self, false, error);
    if (status != PQ_OK)
        return status;
    self->reading = ++*reads > READS_A_STEP;
    status = self->reading ? PQ_AGAIN : read_paced(self, now, error);
    if (status == PQ_END && (self->offers.open || ldm_input_is_partial(&connection->input)))
        return error_set(error, PQ_NOT_FOUND, "the other end closed the connection in mid-product");
    return status;
}

/* Ends the step if the link has caught up, or the next product would hide that from the caller. */
static pq_status answer_and_pause(ldm_receiver *self, int64_t now, pq_error *error)
{
    pq_status status = answer(self, now, error);
    if (status != PQ_OK || !self->figures.caught_up)
        return status;
    self->due = now;
    return PQ_AGAIN;
}

/* Never PQ_OK. */
static pq_status work(ldm_receiver *self, int64_t now, pq_error *error)
{
    pq_status status = PQ_OK;
    for (unsigned reads = 0; status == PQ_OK;) {
        if (self->unanswered || ldm_intake_is_full(self->offers.intake)) {
            if ((status = flush(self, false, error)) == PQ_OK && self->unanswered)
                status = answer_and_pause(self, now, error);
            continue;
        }
        status = ldm_input_next(&self->setup.connection->input, &self->message, error);
        status = status == PQ_AGAIN ? read_more(self, &reads, now, error)
                                    : give_up(self, status == PQ_OK ? take(self, error) : status);
    }
    return status;
}

static void note_room(ldm_receiver *self, bool lacking, int64_t now, const pq_error *why)
{
    usw_figures *link = &self->figures.link;
    if (!lacking || !self->waiting_since)
        self->waiting_since = lacking ? now : 0;
    if (lacking)
        self->due = now + ROOM_POLL;
    link->trouble[0] = '\0';
    if (lacking && now - self->waiting_since >= LONG_WAIT)
        snprintf(link->trouble, sizeof link->trouble, "waiting for room: %.480s", why->message);
}

static pq_status tick(ldm_receiver *self, int64_t now, pq_error *error)
{
    const ldm_connection *connection = self->setup.connection;
    ldm_figures *figures = &self->figures;
    self->ticked = now;
    figures->link.rtt = (int64_t)tcp_figures_of(connection->fd).rtt_us;
    bool behind = figures->place.known && !figures->caught_up && !figures->link.standby &&
                  now - MAX(connection->heard, self->listening_since) < LONG_WAIT;
    figures->link.lag.age =
        behind ? MAX(clock_wall() - (figures->place.created + 1) * SECOND, 0) : 0;
    if (now - MAX(connection->heard, self->listening_since) >= self->setup.timeout)
        return error_set(error, PQ_NOT_FOUND, "nothing has come for %s",
                         show_duration(self->setup.timeout).text);
    return sync_some(self, now, error);
}

pq_status ldm_receiver_step(ldm_receiver *self, int64_t now, pq_error *error)
{
    self->due = now + TICK;
    self->reading = false;
    pq_status status = work(self, now, error);
    ldm_figures *figures = &self->figures;
    figures->link.wire_bytes = self->setup.connection->wire_bytes;
    figures->link.standby = self->setup.standby && self->setup.standby->on;
    figures->link.lag.age = figures->caught_up ? 0 : figures->link.lag.age;
    if (status != PQ_AGAIN && status != PQ_BUSY)
        return status;
    if (!self->reading)
        self->listening_since = now;
    if (ldm_intake_is_full(self->offers.intake))
        self->due = now;
    note_room(self, status == PQ_BUSY, now, error);
    return now - self->ticked >= TICK ? tick(self, now, error) : PQ_OK;
}

void ldm_receiver_poll_on(const ldm_receiver *self, poll_set *polled)
{
    poll_set_until(polled, self->due);
    if (self->reading)
        poll_set_add(polled, self->setup.connection->fd, NULL);
}

bool ldm_receiver_is_waiting(const ldm_receiver *self)
{
    return self->waiting_since;
}

bool ldm_receiver_doubt(ldm_receiver *self, const ldm_place *since)
{
    if (ldm_intake_is_full(self->offers.intake))
        return false;
    ldm_offers_doubt(&self->offers, since, clock_wall());
    self->due = 0;
    return true;
}

const ldm_figures *ldm_receiver_figures(const ldm_receiver *self)
{
    return &self->figures;
}
