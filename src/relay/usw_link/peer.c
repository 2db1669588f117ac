#include "relay/usw_link/peer.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "product/gap.h"
#include "relay/client/client.h"
#include "relay/common/log.h"
#include "relay/link/access.h"
#include "relay/link/part_holds.h"
#include "usw/session/receiver.h"
#include "usw/session/sender.h"

#include <inttypes.h>
#include <stdlib.h>

#define ACCEPT_CURSOR "accept "

enum { PROBES_MAX = 4, MIRRORS_MAX = 16, ACCEPT_CURSORS_MAX = PQ_CURSORS / 2 };

/* One HELLO being answered. */
typedef struct greeting {
    serve_state *server_state;
    served_peer *one;
    const usw_message *hello;
    usw_message welcome;
    int64_t now;
    pq_error error;
} greeting;

static subscriber subscriber_of(const serve_state *server_state, const served_peer *one)
{
    bool subscribes = one->purpose == USW_SUBSCRIBE;
    return (subscriber){server_state->self->config, &one->call->who,
                        subscribes ? &one->feed_set : NULL,
                        subscribes && !one->one_off ? one->name : NULL};
}

static const config_line *allow_line(const serve_state *server_state, const served_peer *one)
{
    if (one->purpose == USW_MIRROR)
        return offer_line(server_state->self->config, &one->call->who, &one->feed_set, NULL);
    subscriber peer = subscriber_of(server_state, one);
    return subscriber_first_line(&peer);
}

static usw_pacer *rate_of(const serve_state *server_state, const config_line *allow)
{
    return &server_state->rates[allow - server_state->self->config->lines];
}

/* NULL: it is granted nothing. */
static char *terms_of(const serve_state *server_state, const served_peer *one)
{
    if (one->purpose == USW_PING)
        return must_copy("");
    if (one->purpose == USW_MIRROR)
        return offer_terms(server_state->self->config, &one->call->who, &one->feed_set);
    if (!peer_is_sent_to(one))
        return access_accepted(server_state->self->config, &one->call->who,
                               one->purpose == USW_PUSH ? &one->feed_set : NULL);
    subscriber peer = subscriber_of(server_state, one);
    return subscriber_first_line(&peer) ? subscriber_terms(&peer) : NULL;
}

static bool is_same_link(const served_peer *a, const served_peer *b)
{
    return !a->one_off && !b->one_off && a->purpose == b->purpose && !strcmp(a->name, b->name) &&
           load64(a->instance.bytes) && !memcmp(&a->instance, &b->instance, sizeof a->instance) &&
           identity_same_key(&a->call->who, &b->call->who);
}

static bool wants_same_cursor(const served_peer *a, const served_peer *b)
{
    return a->purpose == b->purpose && a->cursor_name && b->cursor_name &&
           !strcmp(a->cursor_name, b->cursor_name);
}

/* The hold passes what only this link selects, so while it is refused, evictions are its loss. */
static void log_loss_to_rival(const greeting *self, const served_peer *rival)
{
    const served_peer *one = self->one;
    pq *queue = self->server_state->self->queue;
    pq_stats stats;
    if (!strcmp(selector_text(one->products.selection), selector_text(rival->products.selection)) ||
        pq_stat(queue, &stats, NULL) != PQ_OK || !stats.has_evicted ||
        self->hello->position.seq + 1 >= stats.oldest_seq)
        return;
    pq_gap gap = {.reason = PQ_GAP_EVICTED};
    gap_identify(&gap, one->instance.bytes, self->hello->position.seq); /* one entry, as it grows */
    gap.to = stats.oldest_time;
    if (strlen(one->feeds) < sizeof gap.feeds)
        text_copy(gap.feeds, sizeof gap.feeds, one->feeds);
    pq_gap_log(queue, &gap, one->who, NULL);
}

/* A link's new session replaces its old one, but never another link's that is alive. */
static pq_status displace(greeting *self)
{
    served_peer *one = self->one;
    for (served_peer *other = self->server_state->peers; other; other = other->next) {
        if (other->ended)
            continue;
        bool rival = wants_same_cursor(one, other), same = is_same_link(one, other);
        usw_ending *ending = &other->call->session->ending;
        if (rival && usw_call_is_lost(other->call))
            usw_end(ending, USW_BROKEN, "the connection was lost");
        else if (same &&
                 (rival || !strcmp(one->call->who.address.text, other->call->who.address.text)))
            usw_end(ending, USW_SUPERSEDED, "a newer session of the same link took its place");
        else if (rival) {
            log_loss_to_rival(self, other);
            return error_set(&self->error, PQ_INVALID,
                             "the name \"%s\" is in use by another link, from %s; give this one "
                             "its own with name=",
                             one->name, other->call->who.address.text);
        }
        if (ending->cause)
            usw_server_dismiss(self->server_state->server, other->call, self->now);
    }
    return PQ_OK;
}

static usw_session *new_sender(greeting *self, usw_source *source)
{
    usw_sender_setup setup = {
        self->hello, &self->welcome, source, &self->server_state->budget,
        rate_of(self->server_state, allow_line(self->server_state, self->one))};
    return usw_sender_new(&setup, self->now);
}

static usw_session *new_receiver(greeting *self, usw_sink *sink)
{
    return usw_receiver_new(&(usw_receiver_setup){self->hello, &self->welcome, sink}, self->now);
}

static void exchange_receipts(greeting *self, link_scope scope, usw_session *session)
{
    served_peer *one = self->one;
    held_link link = {one->cursor_name, peer_is_sent_to(one), self->hello->capabilities, scope};
    one->receipts = receipt_pump_attach(self->server_state->pump, &link, session);
}

/* An instance's halves stand for the queue and the link, so an edited line changes only one. */
static void note_holder(const serve_state *server_state, const served_peer *one)
{
    usw_token before = one->instance;
    pq_cursor_swap_holder(one->cursor, before.bytes);
    if (!load64(before.bytes) || load64(before.bytes) == load64(one->instance.bytes) ||
        load64(before.bytes + 8) == load64(one->instance.bytes + 8))
        return;
    char *text =
        must_format("another queue has taken the hold for %s, from %s; unless its queue "
                    "was replaced, two relays share that name, and each needs its own NAME",
                    one->name, one->call->who.address.text);
    log_warn("%s", text);
    row_set_error(server_state->self->row, "%s", text);
    free(text);
}

static pq_status open_subscription(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    const usw_message *hello = self->hello;
    pq *queue = self->server_state->self->queue;
    subscriber peer = subscriber_of(self->server_state, one);
    const config_line *allow = subscriber_first_line(&peer);
    const config_line *held = subscriber_holding_line(&peer, NULL);
    if (!held && (hello->options & USW_NEED_HOLD))
        return error_set(&self->error, PQ_INVALID,
                         "hold=yes, but there is no hold: add hold-for=%s to the upstream's ALLOW "
                         "line",
                         one->name);
    one->cursor_name = held ? must_copy(one->name) : NULL;
    pq_status status =
        subscription_open(&peer, one->feeds, hello->pattern, &one->products, &self->error);
    if (status == PQ_OK && (hello->part || hello->parts))
        status =
            subscription_divide(&one->products, &peer, hello->part, hello->parts, &self->error);
    if (status == PQ_OK)
        status = displace(self);
    if (status == PQ_OK && held)
        status = pq_cursor_open(queue, PQ_CURSOR_SUBSCRIBER, one->name, &one->cursor, &self->error);
    bool moved = false;
    if (status == PQ_OK && held)
        status = part_holds_claim(queue, one->cursor, &held->hold, one->products.held, &moved,
                                  &self->error);
    if (status != PQ_OK)
        return status;

    queue_source_setup setup = {.queue = queue,
                                .selection = one->products.selection,
                                .feeds = one->feeds,
                                .allowed = one->products.allowed,
                                .cursor = one->cursor,
                                .held = one->products.held,
                                .relay = one->relay,
                                .receiver = one->name,
                                .who = one->one_off ? NULL : one->who,
                                .until = one->one_off ? hello->until : 0,
                                .finite = one->one_off && (hello->options & USW_FINITE),
                                .guest = true,
                                .rewind = hello->options & USW_REWIND};
    int64_t since = hello->ago ? MAX(clock_wall() - hello->ago, 0) : hello->since;
    status = queue_source_open(&setup, moved ? &(pq_position){0} : &hello->position,
                               moved ? INT64_MAX : since, &one->from_queue, &self->error);
    if (status != PQ_OK)
        return status;
    self->welcome.options = held ? USW_HELD : 0;
    self->welcome.parts = hello->parts;
    if (held)
        note_holder(self->server_state, one);
    if (!subscriber_holding_line(&peer, allow))
        self->welcome.feeds = allow->feeds;
    self->welcome.rate = timetable_rate(&allow->access.rate);
    *session = new_sender(self, queue_source_interface(one->from_queue));
    if (held)
        exchange_receipts(self,
                          (link_scope){.selections = {one->products.held, one->products.allowed}},
                          *session);
    return PQ_OK;
}

/* Senders' cursors must leave room for those of the config. The one unused longest goes; its
 * sender then starts from what was last acknowledged. */
static void limit_accept_cursors(pq *queue)
{
    pq_cursor_state *cursors;
    size_t count, accepts = 0;
    if (pq_cursor_list(queue, &cursors, &count, NULL) != PQ_OK)
        return;
    const pq_cursor_state *stalest = NULL;
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++) {
        if (cursor->kind != PQ_CURSOR_INBOUND ||
            strncmp(cursor->name, ACCEPT_CURSOR, strlen(ACCEPT_CURSOR)) != 0)
            continue;
        accepts++;
        if (!cursor->open && (!stalest || cursor->moved < stalest->moved))
            stalest = cursor;
    }
    if (stalest && accepts >= ACCEPT_CURSORS_MAX)
        pq_cursor_remove(queue, PQ_CURSOR_INBOUND, stalest->name, NULL);
    free(cursors);
}

static pq_status open_accept_cursor(greeting *self)
{
    served_peer *one = self->one;
    pq *queue = self->server_state->self->queue;
    const char *wanted = self->hello->pattern ? self->hello->pattern : "";
    uint64_t hash =
        checksum_seeded(one->feeds, strlen(one->feeds), checksum_of(wanted, strlen(wanted)));
    one->cursor_name = must_format(ACCEPT_CURSOR "%s %016" PRIx64, one->name, hash);
    pq_status status = displace(self);
    if (status != PQ_OK)
        return status;
    status = pq_cursor_open(queue, PQ_CURSOR_INBOUND, one->cursor_name, &one->cursor, &self->error);
    if (status != PQ_NOT_FOUND)
        return status;
    limit_accept_cursors(queue);
    status = pq_cursor_declare(queue, PQ_CURSOR_INBOUND, one->cursor_name, &(pq_hold){0}, 0,
                               &self->error);
    if (status != PQ_OK)
        return status;
    return pq_cursor_open(queue, PQ_CURSOR_INBOUND, one->cursor_name, &one->cursor, &self->error);
}

static pq_status open_push(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    if (strlen(one->terms) >= USW_GRANT_MAX)
        return error_set(&self->error, PQ_INVALID, "the ACCEPT lines that apply are too long");
    pq_status status = grant_parse(one->terms, 0, &one->accepted, &self->error);
    if (status == PQ_OK)
        status = selector_add(&one->pushed, one->feeds, NULL, NULL, 0, &self->error);
    if (status == PQ_OK && !one->one_off)
        status = open_accept_cursor(self);
    if (status != PQ_OK)
        return status;
    one->into_queue = (queue_sink){.queue = self->server_state->self->queue,
                                   .cursor = one->cursor,
                                   .accepted = &one->accepted,
                                   .who = one->who,
                                   .advice = "give its SEND line a hold, or enlarge its queue",
                                   .held = self->hello->options & USW_HELD};
    const config *settings = self->server_state->self->config;
    if (one->one_off && config_has(settings, CONFIG_STORE))
        one->into_queue.restoring = restorer_new(one->into_queue.queue, settings);
    queue_sink_open(&one->into_queue, &self->welcome);
    self->welcome.grant = one->terms;
    *session = new_receiver(self, &one->into_queue.sink);
    if (one->into_queue.held && !one->one_off)
        exchange_receipts(
            self, (link_scope){.selections = {one->pushed}, .accepted = &one->accepted}, *session);
    return PQ_OK;
}

static pq_status open_probe(greeting *self, usw_session **session)
{
    unsigned probes = 0;
    for (const served_peer *other = self->server_state->peers; other; other = other->next)
        probes +=
            !other->ended && (other->purpose == USW_PROBE_DOWN || other->purpose == USW_PROBE_UP);
    if (probes >= PROBES_MAX)
        return error_set(&self->error, PQ_INVALID, "%d probes are running; try later", PROBES_MAX);
    if (self->one->purpose == USW_PROBE_UP) {
        self->welcome.credit = USW_CREDIT_FIRST;
        *session = new_receiver(self, usw_probe_sink());
        return PQ_OK;
    }
    int64_t duration = MIN(self->hello->until, LINK_PROBE_SECONDS_MAX * SECOND);
    usw_probe_source_open(&self->one->probe_data, self->now + duration);
    self->welcome.rate = timetable_rate(&allow_line(self->server_state, self->one)->access.rate);
    *session = new_sender(self, &self->one->probe_data.source);
    return PQ_OK;
}

static pq_status open_mirror(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    unsigned mirrors = 0;
    for (const served_peer *other = self->server_state->peers; other; other = other->next)
        mirrors += !other->ended && other->from_files;
    if (mirrors >= MIRRORS_MAX)
        return error_set(&self->error, PQ_INVALID, "%d mirrors are running; try later",
                         MIRRORS_MAX);
    pq_status status = mirror_source_open(self->server_state->self->config, &one->call->who,
                                          self->hello, &one->from_files, &self->error);
    if (status != PQ_OK)
        return status;
    *session = new_sender(self, mirror_source_interface(one->from_files));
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
    if (!(one->terms = terms_of(self->server_state, one)))
        return error_set(&self->error, PQ_INVALID, "no %s line%s grants %.200s to %s",
                         peer_is_sent_to(one) ? "ALLOW" : "ACCEPT",
                         one->purpose == USW_MIRROR ? " with archive=yes" : "", one->feeds,
                         one->call->who.address.text);
    if (one->purpose == USW_SUBSCRIBE)
        return open_subscription(self, session);
    if (one->purpose == USW_PUSH)
        return open_push(self, session);
    if (one->purpose == USW_MIRROR)
        return open_mirror(self, session);
    if (one->purpose != USW_PING)
        return open_probe(self, session);
    *session = new_receiver(self, usw_probe_sink());
    return PQ_OK;
}

static bool row_is_taken(const serve_state *server_state, const counter_row *row)
{
    const served_peer *other = server_state->peers;
    while (other && (other->ended || other->report.row != row))
        other = other->next;
    return other;
}

static void announce(serve_state *server_state, served_peer *one, bool held)
{
    const char *address = one->call->who.address.text;
    row_kind kind = peer_is_sent_to(one) ? ROW_LINK_OUT : ROW_LINK_IN;
    counter_row *row =
        counters_claim(server_state->self->counters, kind, one->name, address, false);
    for (unsigned twin = 2; row_is_taken(server_state, row) && twin <= USW_SESSIONS_A_HOST;
         twin++) {
        char *peer = must_format("%s (%u)", address, twin);
        row = counters_claim(server_state->self->counters, kind, one->name, peer, false);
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

static served_peer *new_peer(const serve_state *server_state, usw_call *call,
                             const usw_message *hello, int64_t now)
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
    one->relay = must_copy(server_state->self->config->name);
    one->feeds = must_copy(hello->feeds ? hello->feeds : "ANY");
    one->started = now;
    one->cpu_started = usw_process_time();
    return one;
}

void peer_admit(serve_state *server_state, usw_call *call, const usw_message *hello,
                usw_ending *refusal, int64_t now)
{
    served_peer *one = new_peer(server_state, call, hello, now);
    greeting self = {server_state, one, hello, usw_call_answer(call, hello), now, {0}};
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
        announce(server_state, one,
                 !one->one_off && ((hello->options | self.welcome.options) & USW_HELD));
    one->next = server_state->peers;
    server_state->peers = one;
}

void peer_review(serve_state *server_state, served_peer *one)
{
    usw_session *session = one->call->session;
    char *terms = terms_of(server_state, one);
    if (!terms)
        usw_end(&session->ending, USW_REFUSED, "access was withdrawn");
    else if (strcmp(terms, one->terms) != 0)
        usw_end(&session->ending, USW_CLOSED, "what this link is granted has changed");
    if (peer_is_sent_to(one))
        usw_sender_share_rate(session,
                              terms ? rate_of(server_state, allow_line(server_state, one)) : NULL);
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
