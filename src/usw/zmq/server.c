#include "usw/zmq/server.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <openssl/crypto.h>
#include <stdlib.h>

/* Time for a BYE that came before a connection closed to be read; and for ours to leave. */
#define LAST_WORDS (50 * MILLISECOND)
#define DRAIN_POLL (5 * MILLISECOND)

enum { READS_A_STEP = 256, SENDS_A_STEP = 4 };

struct usw_server {
    usw_host host;
    void *context;
    usw_gate *gate;
    usw_port *ports[USW_PORTS_MAX];
    unsigned port_count;
    usw_visit *visits;
    usw_crowding crowding;
};

pq_status usw_server_open(const usw_host *host, usw_server **made, pq_error *error)
{
    usw_server *server = *made = must_alloc(1, sizeof *server);
    server->host = *host;
    pq_status status = usw_context_open(&server->context, error);
    if (status == PQ_OK)
        status = usw_gate_open(server->context, host->judge, host->context, &server->gate, error);
    if (status != PQ_OK) {
        usw_server_close(server);
        *made = NULL;
    }
    return status;
}

pq_status usw_server_listen(usw_server *server, const char *host, uint16_t port,
                            const uint8_t *secret, pq_error *error)
{
    if (server->port_count == USW_PORTS_MAX)
        return error_set(error, PQ_INVALID, "a relay listens on %d ports at most", USW_PORTS_MAX);
    pq_status status = usw_port_open(server->context, host, port, secret, &server->crowding,
                                     &server->ports[server->port_count], error);
    server->port_count += status == PQ_OK;
    return status;
}

void usw_server_dismiss(usw_server *server, usw_visit *visit, int64_t now)
{
    if (visit->ended)
        return;
    visit->ended = now;
    const usw_ending *ending = &visit->session->ending;
    usw_message bye = usw_bye(ending, visit->session->id);
    server->host.ended(server->host.context, visit, &bye);
    if (!ending->by_peer)
        usw_connection_send(visit->connections[0], &bye, NULL);
}

static void release_connections(usw_visit *visit, int64_t now)
{
    while (visit->streams)
        usw_connection_release(visit->connections[--visit->streams], now);
}

static void free_visit(usw_server *server, usw_visit *visit)
{
    usw_session_free(visit->session);
    server->host.gone(server->host.context, visit->guest);
    free(visit);
}

void usw_server_close(usw_server *server)
{
    if (!server)
        return;
    int64_t now = clock_steady();
    for (usw_visit *visit = server->visits; visit; visit = visit->next) {
        usw_end(&visit->session->ending, USW_CLOSED, "the relay is stopping");
        usw_server_dismiss(server, visit, now);
        release_connections(visit, now);
    }
    for (unsigned i = 0; i < server->port_count; i++)
        usw_port_close(server->ports[i], LAST_WORDS);
    usw_gate_close(server->gate);
    usw_context_close(server->context);
    for (usw_visit *visit; (visit = server->visits); free_visit(server, visit))
        server->visits = visit->next;
    free(server);
}

usw_message usw_visit_answer(const usw_visit *visit, const usw_message *hello)
{
    return (usw_message){.type = USW_WELCOME,
                         .session = hello->session,
                         .version = USW_VERSION,
                         .capabilities = USW_CAPABILITIES,
                         .token = visit->token};
}

static unsigned survey(const void *transport, usw_path paths[USW_STREAMS_MAX])
{
    const usw_visit *visit = transport;
    for (unsigned i = 0; i < visit->streams; i++)
        paths[i] = usw_tcp_path(visit->connections[i]->fd);
    return visit->streams;
}

void usw_visit_welcome(usw_visit *visit, const usw_message *welcome, usw_session *session)
{
    visit->session = session;
    session->survey = survey;
    session->transport = visit;
    usw_session_sent(session, usw_connection_send(visit->connections[0], welcome, NULL));
}

static void turn_away(usw_connection *connection, const usw_ending *reason, uint64_t session,
                      int64_t now)
{
    usw_message bye = usw_bye(reason, session);
    usw_connection_send(connection, &bye, NULL);
    usw_connection_release(connection, now);
}

static void check_room(usw_server *server, const usw_identity *who, usw_ending *refusal)
{
    unsigned all = 0, same = 0;
    for (const usw_visit *visit = server->visits; visit; visit = visit->next) {
        all++;
        same += !strcmp(visit->who.address.text, who->address.text);
    }
    if (same >= USW_SESSIONS_A_HOST)
        usw_end(refusal, USW_REFUSED, "one host may have %d sessions at most", USW_SESSIONS_A_HOST);
    if (all >= USW_SESSIONS_MAX)
        usw_end(refusal, USW_REFUSED, "the relay has %d sessions, and takes no more",
                USW_SESSIONS_MAX);
    if (same < USW_SESSIONS_A_HOST && all < USW_SESSIONS_MAX)
        return;
    server->crowding.count++;
    server->crowding.address = who->address;
    text_copy(server->crowding.limit.text, sizeof server->crowding.limit.text, refusal->text);
}

static void take_hello(usw_server *server, usw_connection *connection, const usw_identity *who,
                       const usw_message *hello, int64_t now)
{
    usw_visit *visit = must_alloc(1, sizeof *visit);
    *visit = (usw_visit){
        .who = *who, .token = usw_token_make(), .streams = 1, .connections = {connection}};
    usw_ending refusal = {0};
    if (hello->version < USW_VERSION)
        usw_end(&refusal, USW_REFUSED, "this relay speaks version %d of the protocol", USW_VERSION);
    check_room(server, who, &refusal);
    if (!refusal.cause)
        server->host.greet(server->host.context, visit, hello, &refusal, now);
    if (visit->session) {
        visit->next = server->visits;
        server->visits = visit;
        return;
    }
    server->host.refused(server->host.context, who, hello->name, refusal.text);
    turn_away(connection, &refusal, hello->session, now);
    free(visit);
}

static bool may_join(const usw_visit *visit, const usw_identity *who, const usw_message *join)
{
    return visit->session->id == join->session && !visit->ended &&
           visit->streams < USW_STREAMS_MAX && usw_same_key(&visit->who, who) &&
           !strcmp(visit->who.address.text, who->address.text) &&
           !CRYPTO_memcmp(&visit->token, &join->token, sizeof join->token);
}

static void take_join(usw_server *server, usw_connection *connection, const usw_identity *who,
                      const usw_message *join, int64_t now)
{
    usw_visit *visit = server->visits;
    while (visit && !may_join(visit, who, join))
        visit = visit->next;
    if (!visit) {
        usw_ending refusal = {.cause = USW_REFUSED, .text = "no such session takes another stream"};
        turn_away(connection, &refusal, join->session, now);
        return;
    }
    visit->connections[visit->streams++] = connection;
    visit->session->figures.streams = visit->streams;
    visit->session->due = now;
    usw_connection_send(connection, &(usw_message){.type = USW_JOIN, .session = join->session},
                        NULL);
}

/* The first message of a connection. `fault` is NULL unless it is malformed. */
static void take_first(usw_server *server, usw_port *port, const usw_received *received,
                       const char *fault, int64_t now)
{
    usw_identity who;
    usw_connection *connection =
        usw_gate_identify(received, &who) ? usw_port_claim(port, received, now) : NULL;
    if (!connection)
        return;
    if (*connection->passed.text) {
        usw_ending refusal = {0};
        usw_end(&refusal, USW_REFUSED, "%s; see its log for who has them open",
                connection->passed.text);
        turn_away(connection, &refusal, fault ? 0 : received->message.session, now);
    } else if (!fault && received->message.type == USW_HELLO) {
        take_hello(server, connection, &who, &received->message, now);
    } else if (!fault && received->message.type == USW_JOIN) {
        take_join(server, connection, &who, &received->message, now);
    } else {
        usw_ending refusal = {0};
        usw_end(&refusal, USW_MALFORMED, "%s", fault ? fault : "a session starts with HELLO");
        server->host.refused(server->host.context, &who, NULL, refusal.text);
        turn_away(connection, &refusal, 0, now);
    }
}

static usw_visit *visit_of(const usw_server *server, const usw_port *port,
                           const usw_received *received, bool sound)
{
    for (usw_visit *visit = server->visits; visit; visit = visit->next) {
        if (sound && visit->session->id != received->message.session)
            continue;
        for (unsigned i = 0; i < visit->streams; i++)
            if (usw_connection_brought(visit->connections[i], port, received))
                return visit;
    }
    return NULL;
}

static void read_messages(usw_server *server, usw_port *port, int64_t now)
{
    for (unsigned i = 0; i < READS_A_STEP; i++) {
        usw_received received;
        pq_error error;
        pq_status status = usw_port_receive(port, &received, &error);
        if (status == PQ_END)
            return;
        usw_visit *visit = visit_of(server, port, &received, status == PQ_OK);
        if (!visit)
            take_first(server, port, &received, status == PQ_OK ? NULL : error.message, now);
        else if (status == PQ_OK)
            usw_received_deliver(&received, visit->session, now);
        else
            usw_end(&visit->session->ending, USW_MALFORMED, "%s", error.message);
        usw_received_close(&received);
    }
}

/* When it ends for a connection that has closed. */
static int64_t lost_by(const usw_visit *visit)
{
    int64_t time = USW_NEVER;
    for (unsigned i = 0; i < visit->streams; i++)
        if (visit->connections[i]->closed)
            time = MIN(time, visit->connections[i]->closed + LAST_WORDS);
    return time;
}

bool usw_visit_is_lost(const usw_visit *visit)
{
    return lost_by(visit) != USW_NEVER;
}

void usw_visit_cut(usw_visit *visit)
{
    for (unsigned i = 0; i < visit->streams; i++)
        usw_connection_cut(visit->connections[i]);
}

static void serve(usw_server *server, usw_visit *visit, int64_t now)
{
    usw_session *session = visit->session;
    if (now >= lost_by(visit))
        usw_end(&session->ending, USW_BROKEN, "the connection was lost");
    usw_output output;
    for (unsigned i = 0;
         i < SENDS_A_STEP && session->due <= now && usw_session_next(session, now, &output); i++)
        usw_session_sent(session, usw_connection_send(visit->connections[output.stream],
                                                      &output.message, output.body));
    if (session->ending.cause)
        usw_server_dismiss(server, visit, now);
}

void usw_server_step(usw_server *server, int64_t now)
{
    usw_gate_step(server->gate, now);
    for (unsigned i = 0; i < server->port_count; i++) {
        read_messages(server, server->ports[i], now);
        usw_port_step(server->ports[i], now);
    }
    for (usw_visit **link = &server->visits, *visit; (visit = *link);) {
        if (!visit->ended)
            serve(server, visit, now);
        if (visit->ended && usw_session_drained(visit->session)) {
            *link = visit->next;
            release_connections(visit, now);
            free_visit(server, visit);
            continue;
        }
        if (visit->ended && now >= visit->ended + LAST_WORDS)
            usw_visit_cut(visit);
        link = &visit->next;
    }
}

usw_crowding usw_server_crowding(usw_server *server)
{
    usw_crowding crowding = server->crowding;
    server->crowding.count = 0;
    return crowding;
}

void usw_server_watch(usw_server *server, usw_watch *watch)
{
    usw_gate_watch(server->gate, watch);
    for (unsigned i = 0; i < server->port_count; i++)
        usw_port_watch(server->ports[i], watch);
    for (const usw_visit *visit = server->visits; visit; visit = visit->next) {
        if (visit->ended)
            usw_watch_until(watch, clock_steady() + DRAIN_POLL);
        else if (visit->session->ending.cause)
            usw_watch_until(watch, 0);
        else
            usw_watch_until(watch, MIN(visit->session->due, lost_by(visit)));
    }
}
