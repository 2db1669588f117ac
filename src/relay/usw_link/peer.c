#include "relay/usw_link/peer.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/client/client.h"
#include "relay/common/log.h"
#include "relay/link/access.h"
#include "relay/link/part_holds.h"
#include "relay/usw_link/peer/greeting.h"
#include "usw/session/receiver.h"
#include "usw/session/sender.h"

#include <stdlib.h>

enum { PROBES_MAX = 4, MIRRORS_MAX = 16 };

subscriber peer_as_subscriber(const serve_state *state, const served_peer *one)
{
    bool subscribes = one->purpose == USW_SUBSCRIBE;
    return (subscriber){state->self->config, &one->call->who, subscribes ? &one->feed_set : NULL,
                        subscribes && !one->one_off ? one->name : NULL};
}

static const config_line *allow_line(const serve_state *state, const served_peer *one)
{
    if (one->purpose == USW_MIRROR)
        return offer_line(state->self->config, &one->call->who, &one->feed_set, NULL);
    subscriber peer = peer_as_subscriber(state, one);
    return subscriber_first_line(&peer);
}

static usw_pacer *rate_of(const serve_state *state, const config_line *allow)
{
    return &state->rates[allow - state->self->config->lines];
}

/* NULL: it is granted nothing. */
static char *terms_of(const serve_state *state, const served_peer *one)
{
    if (one->purpose == USW_PING)
        return must_copy("");
    if (one->purpose == USW_MIRROR)
        return offer_terms(state->self->config, &one->call->who, &one->feed_set);
    if (!peer_is_sent_to(one))
        return access_accepted(state->self->config, &one->call->who,
                               one->purpose == USW_PUSH ? &one->feed_set : NULL);
    subscriber peer = peer_as_subscriber(state, one);
    return subscriber_first_line(&peer) ? subscriber_terms(&peer) : NULL;
}

usw_session *greeting_new_sender(greeting *self, usw_source *source)
{
    usw_sender_setup setup = {self->hello, &self->welcome, source, &self->state->budget,
                              rate_of(self->state, allow_line(self->state, self->one))};
    return usw_sender_new(&setup, self->now);
}

usw_session *greeting_new_receiver(greeting *self, usw_sink *sink)
{
    return usw_receiver_new(&(usw_receiver_setup){self->hello, &self->welcome, sink}, self->now);
}

void greeting_exchange_receipts(greeting *self, link_scope scope, usw_session *session)
{
    served_peer *one = self->one;
    held_link link = {one->cursor_name, peer_is_sent_to(one), self->hello->capabilities, scope};
    one->receipts = receipt_pump_attach(self->state->pump, &link, session);
}

static pq_status greet_probe(greeting *self, usw_session **session)
{
    unsigned probes = 0;
    for (const served_peer *other = self->state->peers; other; other = other->next)
        probes += !other->ended && peer_is_probe(other);
    if (probes >= PROBES_MAX)
        return error_set(&self->error, PQ_INVALID, "%d probes are running; try later", PROBES_MAX);
    if (self->one->purpose == USW_PROBE_UP) {
        self->welcome.credit = USW_CREDIT_FIRST;
        *session = greeting_new_receiver(self, usw_probe_sink());
        return PQ_OK;
    }
    int64_t duration = MIN(self->hello->until, LINK_PROBE_SECONDS_MAX * SECOND);
    usw_probe_source_open(&self->one->probe_data, self->now + duration);
    self->welcome.rate = timetable_rate(&allow_line(self->state, self->one)->access.rate);
    *session = greeting_new_sender(self, &self->one->probe_data.source);
    return PQ_OK;
}

static pq_status greet_mirror(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    unsigned mirrors = 0;
    for (const served_peer *other = self->state->peers; other; other = other->next)
        mirrors += !other->ended && other->from_files;
    if (mirrors >= MIRRORS_MAX)
        return error_set(&self->error, PQ_INVALID, "%d mirrors are running; try later",
                         MIRRORS_MAX);
    pq_status status = mirror_source_open(self->state->self->config, &one->call->who, self->hello,
                                          &one->from_files, &self->error);
    if (status != PQ_OK)
        return status;
    *session = greeting_new_sender(self, mirror_source_interface(one->from_files));
    (*session)->exchange.mailbox = mirror_source_mailbox(one->from_files);
    log_info("%smirroring %s", one->prefix, one->feeds);
    return PQ_OK;
}

static pq_status open_session(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    if (self->hello->purpose < USW_SUBSCRIBE || self->hello->purpose > USW_MIRROR)
        return error_set(&self->error, PQ_INVALID, "this relay does not know that kind of session");
    pq_status status = feed_set_parse(one->feeds, &one->feed_set, &self->error);
    if (status != PQ_OK)
        return status;
    if (!(one->terms = terms_of(self->state, one)))
        return error_set(&self->error, PQ_INVALID, "no %s line%s grants %.200s to %s",
                         peer_is_sent_to(one) ? "ALLOW" : "ACCEPT",
                         one->purpose == USW_MIRROR ? " with archive=yes" : "", one->feeds,
                         one->call->who.address.text);
    if (one->purpose == USW_SUBSCRIBE)
        return greet_subscriber(self, session);
    if (one->purpose == USW_PUSH)
        return greet_sender(self, session);
    if (one->purpose == USW_MIRROR)
        return greet_mirror(self, session);
    if (one->purpose != USW_PING)
        return greet_probe(self, session);
    *session = greeting_new_receiver(self, usw_probe_sink());
    return PQ_OK;
}

static bool row_is_taken(const serve_state *state, const counter_row *row)
{
    const served_peer *other = state->peers;
    while (other && (other->ended || other->report.row != row))
        other = other->next;
    return other;
}

static void announce(serve_state *state, served_peer *one, bool held)
{
    const char *address = one->call->who.address.text;
    row_kind kind = peer_is_sent_to(one) ? ROW_LINK_OUT : ROW_LINK_IN;
    counter_row *row = counters_claim(state->self->counters, kind, one->name, address, false);
    for (unsigned twin = 2; row_is_taken(state, row) && twin <= USW_SESSIONS_A_HOST; twin++) {
        char *peer = must_format("%s (%u)", address, twin);
        row = counters_claim(state->self->counters, kind, one->name, peer, false);
        free(peer);
    }
    link_counters_start(&one->report, row, one->prefix, held);
    row_clear_error(row);
    feed_part share = selector_part(one->products.selection);
    row->part = share.number;
    row->parts = share.of;
    row->part_request = part_request_of(one->products.selection);
    log_info("%sconnected, %s %s%s", one->prefix, peer_is_sent_to(one) ? "asking for" : "sending",
             one->feeds, held ? ", held" : "");
}

static served_peer *new_peer(const serve_state *state, usw_call *call, const usw_message *hello,
                             int64_t now)
{
    served_peer *one = must_alloc(1, sizeof *one);
    one->call = call;
    one->purpose = (usw_purpose)hello->purpose;
    one->one_off = (hello->options & (USW_ONE_OFF | USW_DESCRIBE)) || one->purpose == USW_MIRROR;
    one->instance = hello->instance;
    text_copy(one->name, sizeof one->name,
              hello->name && *hello->name ? hello->name : call->who.address.text);
    one->who = must_format("%s %s", peer_is_sent_to(one) ? "subscriber" : "sender", one->name);
    one->prefix = must_format("%s at %s: ", one->who, call->who.address.text);
    one->relay = must_copy(state->self->config->name);
    one->feeds = must_copy(hello->feeds ? hello->feeds : "ANY");
    one->started = now;
    one->cpu_started = usw_process_time();
    return one;
}

void peer_admit(serve_state *state, usw_call *call, const usw_message *hello, usw_ending *refusal,
                int64_t now)
{
    served_peer *one = new_peer(state, call, hello, now);
    greeting self = {state, one, hello, usw_call_answer(call, hello), now, {0}};
    self.welcome.name = one->relay;
    usw_session *session = NULL;
    pq_status status = open_session(&self, &session);
    if (status != PQ_OK) {
        usw_end(refusal, status == PQ_INVALID ? USW_REFUSED : USW_FAILED, "%s", self.error.message);
        peer_leave(one);
        peer_free(one);
        return;
    }
    call->owner = one;
    usw_call_welcome(call, &self.welcome, session);
    if (one->purpose <= USW_PUSH && !(hello->options & USW_DESCRIBE))
        announce(state, one, !one->one_off && ((hello->options | self.welcome.options) & USW_HELD));
    one->next = state->peers;
    state->peers = one;
}

void peer_review(serve_state *state, served_peer *one)
{
    usw_session *session = one->call->session;
    char *terms = terms_of(state, one);
    if (!terms)
        usw_end(&session->ending, USW_REFUSED, "access was withdrawn");
    else if (strcmp(terms, one->terms) != 0)
        usw_end(&session->ending, USW_CLOSED, "what this link is granted has changed");
    if (peer_is_sent_to(one))
        usw_sender_share_rate(session, terms ? rate_of(state, allow_line(state, one)) : NULL);
    free(terms);
}

void peer_leave(served_peer *one)
{
    one->ended = true;
    receipt_pump_detach(one->receipts);
    one->receipts = NULL;
    queue_sink_close(&one->into_queue);
    if (one->from_queue)
        queue_source_leave_cursor(one->from_queue);
    if (one->cursor)
        pq_cursor_close(one->cursor);
    one->cursor = NULL;
    if (one->report.row)
        link_counters_down(&one->report);
    if (one->report.row && one->one_off && !one->report.row->failures)
        counters_drop(one->report.row);
}

void peer_free(served_peer *one)
{
    queue_source_close(one->from_queue);
    mirror_source_close(one->from_files);
    subscription_close(&one->products);
    restorer_free(one->into_queue.restoring);
    selector_free(one->pushed);
    grant_close(&one->accepted);
    free(one->cursor_name);
    free(one->terms);
    free(one->who);
    free(one->prefix);
    free(one->relay);
    free(one->feeds);
    free(one);
}
