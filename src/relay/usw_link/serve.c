/* The serving worker: one loop for every subscriber and every sender that connects here. */
#include "relay/usw_link/workers.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/client/client.h"
#include "relay/common/log.h"
#include "relay/link/access.h"
#include "relay/link/away_holds.h"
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
#define PROBE_MAX ((LINK_PROBE_SECONDS_MAX + 30) * SECOND)

typedef struct serving {
    house home;
    queue_news news;
    access_names names;
    away_holds away;
    bool company_changed;
    usw_path paths[USW_STREAMS_MAX];
} serving;

static usw_verdict judge(void *context, usw_identity *who, int64_t now)
{
    serving *self = context;
    usw_verdict verdict = access_judge(self->home.self->config, &self->names, who, now);
    char key[2 * USW_KEY_SIZE + 1];
    if (verdict == USW_TURN_AWAY)
        log_warn("refused %s%s%s with %s%s: no ALLOW or ACCEPT line admits it", who->address.text,
                 *who->name ? ", called " : "", who->name, who->has_key ? "key " : "no key",
                 who->has_key ? hex_encode(key, who->key, USW_KEY_SIZE) : "");
    return verdict;
}

static void greet(void *context, usw_visit *visit, const usw_message *hello, usw_ending *refusal,
                  int64_t now)
{
    serving *self = context;
    guest_greet(&self->home, visit, hello, refusal, now);
    self->company_changed = true;
}

static void refused(void *context, const usw_identity *who, const char *name, const char *reason)
{
    (void)context;
    log_warn("refused %s at %s: %s", name ? name : "a peer", who->address.text, reason);
}

static bool is_probe(const guest *one)
{
    return one->purpose == USW_PROBE_DOWN || one->purpose == USW_PROBE_UP;
}

static void tell_ending(guest *one)
{
    const usw_session *session = one->visit->session;
    report_update(&one->report, &session->figures);
    if (session->ending.cause == USW_CLOSED) {
        log_info("%sdisconnected: %s", one->prefix, session->ending.text);
        return;
    }
    pq_error failure;
    report_ending(&session->ending, &failure);
    log_warn("%sdown: %s", one->prefix, failure.message);
    one->report.row->failures++;
    board_set_error(one->report.row, "%s", failure.message);
}

static void ended(void *context, usw_visit *visit, usw_message *bye)
{
    serving *self = context;
    guest *one = visit->guest;
    if (is_probe(one)) {
        int64_t elapsed = MAX(clock_steady() - one->started, 1);
        bye->millicores = (uint64_t)((usw_process_time() - one->cpu_started) * 1000 / elapsed);
        bye->paths = (usw_blob){self->paths,
                                usw_session_paths(visit->session, self->paths) * sizeof(usw_path)};
    }
    if (one->report.row)
        tell_ending(one);
    guest_leave(one);
    self->company_changed = true;
}

static void gone(void *context, void *one)
{
    guest **link = &((serving *)context)->home.guests;
    while (*link != one)
        link = &(*link)->next;
    *link = (*link)->next;
    guest_free(one);
}

static pq_status follow_config(serving *self, pq_error *error)
{
    house *home = &self->home;
    const config *settings = home->self->config;
    usw_pacer *old = home->rates;
    home->rates = must_alloc(settings->line_count + 1, sizeof *home->rates);
    for (size_t i = 0; i < settings->line_count; i++)
        if (settings->lines[i].kind == CONFIG_ALLOW)
            home->rates[i].rate = settings->lines[i].access.rate;
    for (guest *one = home->guests; one; one = one->next)
        guest_review(home, one);
    free(old);
    self->company_changed = true;
    return away_holds_load(&self->away, settings, error);
}

static bool has_rivals(const house *home, const guest *one)
{
    const guest *other = home->guests;
    while (other && (other == one || other->ended || other->purpose != USW_PUSH ||
                     !feed_sets_overlap(&one->feed_set, &other->feed_set)))
        other = other->next;
    return other || access_overlaps(home->self->config, CONFIG_REQUEST, &one->feed_set, NULL);
}

static void set_policies(const house *home)
{
    uint64_t receivers = 0;
    for (const guest *one = home->guests; one; one = one->next)
        receivers += !guest_is_sent_to(one);
    for (const guest *one = home->guests; one && receivers; one = one->next) {
        if (guest_is_sent_to(one))
            continue;
        bool standing = one->purpose == USW_PUSH && !one->one_off;
        usw_receiver_set_policy(
            one->visit->session,
            (usw_receiver_policy){.credit_max = MIN(CREDIT_FOR_ALL / receivers, USW_CREDIT_MAX),
                                  .may_stand_by = standing,
                                  .rivals = standing && has_rivals(home, one)});
    }
}

static void pass_on_news(const queue_news *news, guest *one, int64_t now)
{
    usw_session *session = one->visit->session;
    if (one->outlet && !outlet_make_way(one->outlet, session, now))
        usw_visit_cut(one->visit);
    bool concerned = guest_is_sent_to(one)
                         ? news->products && usw_sender_is_waiting(session)
                         : news->synced || (news->room && usw_receiver_is_waiting(session));
    if (concerned)
        usw_session_wake_by(session, now);
}

static void look_after(guest *one, int64_t now)
{
    usw_session *session = one->visit->session;
    if (one->purpose == USW_PING || (is_probe(one) && session->figures.finished))
        usw_end(&session->ending, USW_CLOSED, "done");
    if (is_probe(one) && now - one->started > PROBE_MAX)
        usw_end(&session->ending, USW_REFUSED, "the probe went on too long");
    if (one->report.row)
        report_update(&one->report, &session->figures);
}

static void tell_crowding(const house *home)
{
    usw_crowding crowding = usw_server_crowding(home->server);
    if (!crowding.count)
        return;
    board_row *row = home->self->row;
    char *message = must_format("refused %s: %s; see who has them open, with ss -tn",
                                crowding.address.text, crowding.limit.text);
    log_warn("%s", message);
    board_set_error(row, "%s", message);
    row->turned_away += crowding.count;
    row->turned_away_at = (uint64_t)clock_wall();
    free(message);
}

static pq_status step(serving *self, usw_watch *watch, pq_error *error)
{
    house *home = &self->home;
    int64_t now = clock_steady();
    for (guest *one = home->guests; one; one = one->next)
        pass_on_news(&self->news, one, now);
    bool products = self->news.products;
    self->news.products = self->news.room = self->news.synced = false;
    usw_server_step(home->server, now);
    tell_crowding(home);
    if (self->company_changed)
        set_policies(home);
    self->company_changed = false;

    bool sending = false, lacking_room = false;
    for (guest *one = home->guests; one; one = one->next) {
        if (one->ended)
            continue;
        look_after(one, now);
        sending |= one->purpose == USW_SUBSCRIBE;
        lacking_room |= !guest_is_sent_to(one) && usw_receiver_is_waiting(one->visit->session);
    }
    pq_status status = away_holds_step(&self->away, home->self->queue, products, now, error);
    usw_watch_start(watch, USW_NEVER);
    sending |= away_holds_watch(&self->away, watch);
    usw_watch_fd(watch, home->self->signal_fd, NULL);
    news_watch(&self->news, sending, lacking_room, watch);
    usw_server_watch(home->server, watch);
    return status;
}

static pq_status listen_on_all(usw_server *server, const config *settings, pq_error *error)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (line->kind != CONFIG_LISTEN)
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
    for (worker_news news;
         status == PQ_OK && (news = worker_check(self->home.self)) != WORKER_STOP;) {
        usw_watch watch;
        if (news == WORKER_RELOAD)
            status = follow_config(self, error);
        if (status == PQ_OK)
            status = news_gather(&self->news, error);
        if (status == PQ_OK && (status = step(self, &watch, error)) == PQ_OK)
            usw_watch_wait(&watch);
    }
    return status;
}

pq_status serve_run(worker *self, pq_error *error)
{
    limit_memory();
    serving state = {.home.self = self};
    usw_host host = {judge, greet, refused, ended, gone, &state};
    pq_status status = news_open(&state.news, self->queue, error);
    if (status == PQ_OK)
        status = usw_server_open(&host, &state.home.server, error);
    if (status == PQ_OK)
        status = listen_on_all(state.home.server, self->config, error);
    if (status == PQ_OK) {
        worker_ready(self);
        status = serve(&state, error);
    }
    usw_server_close(state.home.server);
    away_holds_close(&state.away);
    news_close(&state.news);
    access_names_close(&state.names);
    free(state.home.rates);
    return status;
}
