#include "relay/ldm_link/lookout.h"

#include "relay/client/ldm/subscribe.h"
#include "relay/common/log.h"

#define BRIEF (5 * SECOND)
#define CALL_WITHIN (5 * SECOND) /* the link is not read meanwhile */

enum { BRIEFS_A_ROUND = 6 }; /* between questions, while the link stays behind */

void ldm_lookout_open(ldm_lookout *self, const client_target *peer, const ldm_class *class)
{
    *self = (ldm_lookout){.peer = *peer,
                          .class = *class,
                          .brief = MIN(BRIEF, peer->timeout / (LDM_TIMEOUT / BRIEF)),
                          .connection.fd = -1};
    self->peer.timeout = CALL_WITHIN;
}

void ldm_lookout_close(ldm_lookout *self)
{
    ldm_connection_close(&self->connection);
}

static void start_round(ldm_lookout *self, ldm_place witness)
{
    self->witness = (ldm_witness){.place = witness};
    self->since = clock_steady();
    self->slow = false;
}

void ldm_lookout_begin(ldm_lookout *self, const ldm_place *place)
{
    if (!place->count || !self->witness.place.count)
        start_round(self, (ldm_place){0});
}

static void choose_question(ldm_lookout *self, const ldm_figures *figures, int64_t now)
{
    self->slow |= now - self->since >= self->brief;
    if (figures->link.standby || (figures->caught_up && !self->slow)) {
        start_round(self, (ldm_place){0});
    } else if (!self->witness.place.count) {
        self->since = figures->caught_up ? now : self->since;
    } else if (!self->doubted.count &&
               (figures->caught_up || now - self->since >= BRIEFS_A_ROUND * self->brief)) {
        self->doubted = self->witness.was_oldest ? (ldm_place){0} : self->witness.place;
        start_round(self, figures->caught_up ? (ldm_place){0} : figures->place);
    }
}

static pq_status ask(ldm_lookout *self, pq_error *error)
{
    link_dial dial = dial_start(&self->peer, -1);
    ldm_place_ask(&self->doubted, &self->class);
    ldm_message call = {.version = 6, .procedure = LDM_NOTIFYME, .class = &self->class};
    self->flushes = 0;
    return ldm_subscribe(&dial, &self->connection, &call, &(uint32_t){0}, error);
}

/* The witness comes first if it is there. A NULLPROC may be a greeting, but a second one says that
 * there is nothing. PQ_AGAIN: no answer yet. */
static pq_status hear(ldm_lookout *self, int64_t now, pq_error *error)
{
    ldm_message *call = &self->message;
    pq_status status;
    while ((status = ldm_connection_next(&self->connection, call, error)) == PQ_OK) {
        bool notice = call->procedure == LDM_NOTIFICATION;
        if (notice || self->flushes++) {
            self->overtaken = !notice || !ldm_place_is_last(&self->doubted, &call->info);
            return PQ_OK;
        }
        ldm_message reply = ldm_reply_to(call);
        if ((status = ldm_connection_send(&self->connection, &reply, error)) != PQ_OK)
            return status;
    }
    bool silent = status == PQ_AGAIN && now - self->connection.heard >= LDM_TIMEOUT;
    return silent ? error_set(error, PQ_NOT_FOUND, "it has not answered") : status;
}

static pq_status pursue_question(ldm_lookout *self, int64_t now, pq_error *error)
{
    pq_status status = self->connection.fd < 0 ? ask(self, error) : PQ_OK;
    if (status == PQ_OK)
        status = hear(self, now, error);
    if (status == PQ_AGAIN || status == PQ_INTERRUPTED)
        return status == PQ_AGAIN ? PQ_OK : status;
    ldm_connection_close(&self->connection);
    if (status != PQ_OK) {
        log_warn("cannot ask %s whether its queue has overtaken this link, and will try again: %s",
                 self->peer.where.host, error->message);
        self->ask_at = clock_steady() + BRIEFS_A_ROUND * self->brief;
    } else if (!self->overtaken) {
        self->doubted.count = 0;
    }
    return PQ_OK;
}

pq_status ldm_lookout_step(ldm_lookout *self, ldm_receiver *receiver, pq_error *error)
{
    int64_t now = clock_steady();
    choose_question(self, ldm_receiver_figures(receiver), now);
    bool unanswered = self->doubted.count && !self->overtaken && now >= self->ask_at;
    pq_status status = unanswered ? pursue_question(self, now, error) : PQ_OK;
    if (self->overtaken && ldm_receiver_doubt(receiver, &self->doubted)) {
        log_warn("this link fell so far behind that the queue of %s may have overtaken it",
                 self->peer.where.host);
        self->doubted.count = 0;
        self->overtaken = false;
    }
    return status;
}

void ldm_lookout_poll_on(const ldm_lookout *self, poll_set *polled)
{
    if (self->connection.fd >= 0)
        poll_set_add(polled, self->connection.fd, NULL);
}
