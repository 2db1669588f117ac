/* The serving worker: one loop for every subscriber and every sender that connects here. */
#include "relay/usw_link/workers.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/client/client.h"
#include "relay/common/log.h"
#include "relay/link/access.h"
#include "relay/link/away_holds.h"
#include "relay/link/part_holds.h"
#include "relay/link/queue_events.h"
#include "relay/usw_link/peer.h"
#include "usw/session/receiver.h"
#include "usw/session/sender.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

/* Senders share this much credit. The limit on memory is a last resort, far above all budgets. */
#define CREDIT_FOR_ALL (512 * MIB)
#define MEMORY_MAX (4 * GIB)
#define PARTS_EVERY (250 * MILLISECOND)
#define HANDSHAKE_SPAN SECOND
#define PROBE_MAX ((LINK_PROBE_SECONDS_MAX + 30) * SECOND)

typedef struct serving {
    serve_state state;
    queue_events events;
    access_names names;
    away_holds away;
    bool company_changed;
    int64_t rates_due, parts_due;
    tcp_figures paths[USW_STREAMS_MAX];
    /* When a caller of another protocol may next be noted; and when one is to be logged, or 0. */
    int64_t foreign_from, foreign_due;
} serving;

static admission judge(void *context, peer_identity *who, int64_t now)
{
    serving *self = context;
    admission verdict = access_judge(self->state.self->config, &self->names, who, now);
    char key[2 * USW_KEY_SIZE + 1];
    self->foreign_from = MAX(self->foreign_from, now + HANDSHAKE_SPAN);
    self->foreign_due = 0;
    if (verdict == PEER_REFUSED)
        log_warn("refused %s%s%s with %s%s: no ALLOW or ACCEPT line admits it", who->address.text,
                 *who->name ? ", called " : "", who->name, who->has_key ? "key " : "no key",
                 who->has_key ? hex_encode(key, who->key, USW_KEY_SIZE) : "");
    return verdict;
}

static void greet(void *context, usw_call *call, const usw_message *hello, usw_ending *refusal,
                  int64_t now)
{
    serving *self = context;
    peer_admit(&self->state, call, hello, refusal, now);
    if (call->owner && ((served_peer *)call->owner)->cursor)
        self->parts_due = MIN(self->parts_due, now + PARTS_EVERY);
    self->company_changed = true;
}

static void refused(void *context, const peer_identity *who, const char *name, const char *reason)
{
    (void)context;
    log_warn("refused %s at %s: %s", name ? name : "a peer", who->address.text, reason);
}

static void tell_ending(served_peer *one)
{
    const usw_session *session = one->call->session;
    link_counters_update(&one->report, &session->figures);
    if (session->ending.cause == USW_CLOSED) {
        log_info("%sdisconnected: %s", one->prefix, session->ending.text);
        return;
    }
    pq_error failure;
    link_ending_error(&session->ending, &failure);
    log_warn("%sdown: %s", one->prefix, failure.message);
    one->report.row->failures++;
    row_set_error(one->report.row, "%s", failure.message);
}

static void ended(void *context, usw_call *call, usw_message *bye)
{
    serving *self = context;
    served_peer *one = call->owner;
    if (peer_is_probe(one)) {
        int64_t elapsed = MAX(clock_steady() - one->started, 1);
        bye->millicores = (uint64_t)((usw_process_time() - one->cpu_started) * 1000 / elapsed);
        bye->paths = (usw_blob){self->paths, usw_session_tcp_figures(call->session, self->paths) *
                                                 sizeof(tcp_figures)};
    }
    if (one->report.row)
        tell_ending(one);
    peer_leave(one);
    self->company_changed = true;
}

static void gone(void *context, void *one)
{
    served_peer **link = &((serving *)context)->state.peers;
    while (*link != one)
        link = &(*link)->next;
    *link = (*link)->next;
    peer_free(one);
}

static pq_status follow_config(serving *self, pq_error *error)
{
    serve_state *state = &self->state;
    const config *settings = state->self->config;
    usw_pacer *old = state->rates;
    state->rates = must_alloc(settings->line_count + 1, sizeof *state->rates);
    self->rates_due = self->parts_due = 0;
    for (served_peer *one = state->peers; one; one = one->next)
        peer_review(state, one);
    free(old);
    receipt_pump_reload(state->pump);
    self->company_changed = true;
    return away_holds_load(&self->away, settings, error);
}

static bool has_rivals(const serve_state *state, const served_peer *one)
{
    const served_peer *other = state->peers;
    while (other && (other == one || other->ended || other->purpose != USW_PUSH ||
                     !feed_sets_overlap(&one->feed_set, &other->feed_set)))
        other = other->next;
    return other || access_overlaps(state->self->config, CONFIG_REQUEST, &one->feed_set, NULL);
}

static void set_policies(const serve_state *state)
{
    uint64_t receivers = 0;
    for (const served_peer *one = state->peers; one; one = one->next)
        receivers += !peer_is_sent_to(one);
    for (const served_peer *one = state->peers; one && receivers; one = one->next) {
        if (peer_is_sent_to(one))
            continue;
        bool lasting = one->purpose == USW_PUSH && !one->one_off;
        usw_receiver_set_policy(
            one->call->session,
            (usw_receiver_policy){.credit_max = MIN(CREDIT_FOR_ALL / receivers, USW_CREDIT_MAX),
                                  .may_stand_by = lasting,
                                  .rivals = lasting && has_rivals(state, one)});
    }
}

static void pass_on_news(const queue_events *events, bool receipts, served_peer *one, int64_t now)
{
    usw_session *session = one->call->session;
    if (one->from_queue && !queue_source_make_way(one->from_queue, session, now))
        usw_call_cut(one->call);
    bool concerned = peer_is_sent_to(one)
                         ? events->products && usw_sender_is_waiting(session)
                         : events->synced || (events->room && usw_receiver_is_waiting(session));
    if (one->from_files)
        concerned = mirror_source_has_news(one->from_files);
    if (concerned || (receipts && one->receipts))
        usw_session_wake_by(session, now);
}

static void look_after(served_peer *one, int64_t now)
{
    usw_session *session = one->call->session;
    if (one->purpose == USW_PING || (peer_is_probe(one) && session->figures.finished))
        usw_end(&session->ending, USW_CLOSED, "done");
    if (peer_is_probe(one) && now - one->started > PROBE_MAX)
        usw_end(&session->ending, USW_REFUSED, "the probe went on too long");
    if (!one->report.row || one->call->served != now)
        return;
    link_counters_update(&one->report, &session->figures);
    if (one->from_queue && !one->cursor && !one->one_off) {
        usw_source *source = queue_source_interface(one->from_queue);
        one->report.row->next_seq = source->position(source).seq + 1;
    }
}

/* A caller whose handshake is slow asks, on a second connection, whether we are an LDM. So one that
 * comes close to a handshake is passed over: a real LDM will call again. */
static void tell_foreign(serving *self, bool called, int64_t now)
{
    if (called && !self->foreign_due && now >= self->foreign_from)
        self->foreign_due = now + HANDSHAKE_SPAN;
    if (!self->foreign_due || now < self->foreign_due)
        return;
    log_warn("a caller did not speak pqrelay's protocol; if it is an LDM, it needs a LISTEN line "
             "with protocol=ldm");
    self->foreign_due = 0;
    self->foreign_from = now + MINUTE;
}

static void tell_crowding(serving *self, int64_t now)
{
    const serve_state *state = &self->state;
    usw_crowding crowding = usw_server_crowding(state->server);
    tell_foreign(self, crowding.foreign, now);
    if (!crowding.count)
        return;
    counter_row *row = state->self->row;
    char *message = must_format("refused %s: %s; see who has them open, with ss -tn",
                                crowding.address.text, crowding.limit.text);
    log_warn("%s", message);
    row_set_error(row, "%s", message);
    row->turned_away += crowding.count;
    row->turned_away_at = (uint64_t)clock_wall();
    free(message);
}

static void follow_timetables(serving *self, int64_t now)
{
    const config *settings = self->state.self->config;
    if (now < self->rates_due)
        return;
    self->rates_due = now + SECOND;
    for (size_t i = 0; i < settings->line_count; i++)
        if (settings->lines[i].kind == CONFIG_ALLOW)
            self->state.rates[i].rate = timetable_rate(&settings->lines[i].access.rate);
}

static pq_status review_parts(serving *self, int64_t now, pq_error *error)
{
    const worker *serve = self->state.self;
    if (now < self->parts_due)
        return PQ_OK;
    pq_status status = part_holds_review(serve->queue, serve->config, error);
    self->parts_due = status == PQ_AGAIN ? now + PARTS_EVERY : USW_NEVER;
    return status == PQ_AGAIN ? PQ_OK : status;
}

static pq_status step(serving *self, poll_set *polled, pq_error *error)
{
    serve_state *state = &self->state;
    int64_t now = clock_steady();
    bool receipts = receipt_pump_step(state->pump);
    for (served_peer *one = state->peers; one; one = one->next)
        pass_on_news(&self->events, receipts, one, now);
    bool products = self->events.products;
    self->events.products = self->events.room = self->events.synced = false;
    follow_timetables(self, now);
    usw_server_step(state->server, now);
    tell_crowding(self, now);
    if (self->company_changed)
        set_policies(state);
    self->company_changed = false;

    bool sending = false, lacking_room = false;
    for (served_peer *one = state->peers; one; one = one->next) {
        if (one->ended)
            continue;
        look_after(one, now);
        sending |= one->purpose == USW_SUBSCRIBE;
        lacking_room |= !peer_is_sent_to(one) && usw_receiver_is_waiting(one->call->session);
    }
    pq_status status = away_holds_step(&self->away, state->self->queue, products, now, error);
    if (status == PQ_OK)
        status = review_parts(self, now, error);
    poll_set_start(polled, self->parts_due);
    if (self->foreign_due)
        poll_set_until(polled, self->foreign_due);
    sending |= away_holds_watch(&self->away, polled);
    poll_set_add(polled, state->self->signal_fd, NULL);
    queue_events_poll_on(&self->events, sending, lacking_room, polled);
    receipt_pump_poll_on(state->pump, polled);
    for (served_peer *one = state->peers; one; one = one->next)
        if (one->from_files && !one->ended)
            mirror_source_poll_on(one->from_files, polled);
    usw_server_poll_on(state->server, polled);
    return status;
}

static pq_status listen_on_all(usw_server *server, const config *settings, pq_error *error)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (line->kind != CONFIG_LISTEN || line->protocol != PROTOCOL_USW)
            continue;
        const endpoint *where = &line->listen.address;
        bool curve = settings->key_file && !line->listen.plain;
        if (curve && !settings->secret.set)
            return error_set(error, PQ_INVALID, "there is no key in %s", settings->key_file);
        pq_status status = usw_server_listen(server, where->host, where->port,
                                             curve ? settings->secret.bytes : NULL, error);
        if (status != PQ_OK) {
            error_prefix(error, "cannot listen on %s", endpoint_show(where).text);
            return status;
        }
        log_info("listening on %s%s", endpoint_show(where).text, curve ? ", encrypted" : "");
    }
    return PQ_OK;
}

static void limit_memory(void)
{
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they reserve terabytes */
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) != 0 ||
        setrlimit(RLIMIT_DATA, &(struct rlimit){MIN(limit.rlim_cur, MEMORY_MAX), limit.rlim_max}) !=
            0)
        log_warn("cannot limit this worker's memory: %s", strerror(errno));
#endif
}

static pq_status serve(serving *self, pq_error *error)
{
    pq_status status = follow_config(self, error);
    for (worker_request events;
         status == PQ_OK && (events = worker_check(self->state.self)) != WORKER_STOP;) {
        poll_set polled;
        if (events == WORKER_RELOAD)
            status = follow_config(self, error);
        if (status == PQ_OK)
            status = queue_events_gather(&self->events, error);
        if (status == PQ_OK && (status = step(self, &polled, error)) == PQ_OK)
            poll_set_wait(&polled);
    }
    return status;
}

pq_status serve_run(worker *self, pq_error *error)
{
    limit_memory();
    serving loop = {.state.self = self};
    usw_server_hooks host = {judge, greet, refused, ended, gone, &loop};
    pq_status status = queue_events_open(&loop.events, self->queue, error);
    if (status == PQ_OK)
        status = receipt_pump_open(self, &loop.state.pump, error);
    if (status == PQ_OK)
        status = usw_server_open(&host, &loop.state.server, error);
    if (status == PQ_OK)
        status = listen_on_all(loop.state.server, self->config, error);
    if (status == PQ_OK) {
        worker_ready(self);
        status = serve(&loop, error);
    }
    usw_server_close(loop.state.server);
    receipt_pump_close(loop.state.pump);
    away_holds_close(&loop.away);
    queue_events_close(&loop.events);
    access_names_close(&loop.names);
    free(loop.state.rates);
    return status;
}
