#include "usw/zmq/server.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#define DRAIN_POLL (5 * MILLISECOND)
/* Freed memory is kept for reuse, but goes back to the system this long after a session has. */
#define TRIM_AFTER SECOND

enum { READS_A_STEP = 256, SENDS_A_STEP = 4 };

struct usw_server {
    usw_server_hooks hooks;
    void *context;
    usw_auth *auth;
    usw_listener *listeners[USW_LISTENERS_MAX];
    unsigned listener_count;
    usw_call *calls;
    usw_crowding crowding;
    int64_t trim_at;
};

pq_status usw_server_open(const usw_server_hooks *hooks, usw_server **made, pq_error *error)
{
    usw_server *server = *made = must_alloc(1, sizeof *server);
    server->hooks = *hooks;
    server->trim_at = USW_NEVER;
    pq_status status = usw_context_open(&server->context, error);
    if (status == PQ_OK)
        status = usw_auth_open(server->context, hooks->judge, hooks->context, &server->auth, error);
    if (status != PQ_OK) {
        usw_server_close(server);
        *made = NULL;
    }
    return status;
}

pq_status usw_server_listen(usw_server *server, const char *host, uint16_t port,
                            const uint8_t *secret, pq_error *error)
{
    if (server->listener_count == USW_LISTENERS_MAX)
        return error_set(error, PQ_INVALID, "a relay listens on %d ports at most",
                         USW_LISTENERS_MAX);
    pq_status status = usw_listener_open(server->context, host, port, secret, &server->crowding,
                                         &server->listeners[server->listener_count], error);
    server->listener_count += status == PQ_OK;
    return status;
}

void usw_server_dismiss(usw_server *server, usw_call *call, int64_t now)
{
    if (call->ended)
        return;
    call->ended = now;
    const usw_ending *ending = &call->session->ending;
    usw_message bye = usw_bye(ending, call->session->id);
    server->hooks.ended(server->hooks.context, call, &bye);
    if (!ending->by_peer)
        usw_connection_send(call->connections[0], &bye, NULL);
}

static void release_connections(usw_call *call, int64_t now)
{
    while (call->streams)
        usw_connection_release(call->connections[--call->streams], now);
}

static void free_call(usw_server *server, usw_call *call)
{
    usw_session_free(call->session);
    server->hooks.gone(server->hooks.context, call->owner);
    free(call);
}

void usw_server_close(usw_server *server)
{
    if (!server)
        return;
    int64_t now = clock_steady();
    for (usw_call *call = server->calls; call; call = call->next) {
        usw_end(&call->session->ending, USW_CLOSED, "the relay is stopping");
        usw_server_dismiss(server, call, now);
        release_connections(call, now);
    }
    for (unsigned i = 0; i < server->listener_count; i++)
        usw_listener_close(server->listeners[i], USW_LAST_WORDS);
    usw_auth_close(server->auth);
    usw_context_close(server->context);
    for (usw_call *call; (call = server->calls); free_call(server, call))
        server->calls = call->next;
    free(server);
}

usw_message usw_call_answer(const usw_call *call, const usw_message *hello)
{
    return (usw_message){.type = USW_WELCOME,
                         .session = hello->session,
                         .version = USW_VERSION,
                         .capabilities = USW_CAPABILITIES,
                         .token = call->token};
}

static unsigned survey(const void *transport, tcp_figures paths[USW_STREAMS_MAX])
{
    const usw_call *call = transport;
    for (unsigned i = 0; i < call->streams; i++)
        paths[i] = tcp_figures_of(call->connections[i]->fd);
    return call->streams;
}

void usw_call_welcome(usw_call *call, const usw_message *welcome, usw_session *session)
{
    call->session = session;
    session->survey = survey;
    session->transport = call;
    usw_session_sent(session, usw_connection_send(call->connections[0], welcome, NULL));
}

static void turn_away(usw_connection *connection, const usw_ending *reason, uint64_t session,
                      int64_t now)
{
    usw_message bye = usw_bye(reason, session);
    usw_connection_send(connection, &bye, NULL);
    usw_connection_release(connection, now);
}

static void check_room(usw_server *server, const peer_identity *who, usw_ending *refusal)
{
    unsigned all = 0, same = 0;
    for (const usw_call *call = server->calls; call; call = call->next) {
        all++;
        same += !strcmp(call->who.address.text, who->address.text);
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

static void take_hello(usw_server *server, usw_connection *connection, const peer_identity *who,
                       const usw_message *hello, int64_t now)
{
    usw_call *call = must_alloc(1, sizeof *call);
    *call = (usw_call){
        .who = *who, .token = usw_token_make(), .streams = 1, .connections = {connection}};
    usw_ending refusal = {0};
    if (hello->version < USW_VERSION)
        usw_end(&refusal, USW_REFUSED, "this relay speaks version %d of the protocol", USW_VERSION);
    check_room(server, who, &refusal);
    if (!refusal.cause)
        server->hooks.greet(server->hooks.context, call, hello, &refusal, now);
    if (call->session) {
        call->next = server->calls;
        server->calls = call;
        return;
    }
    server->hooks.refused(server->hooks.context, who, hello->name, refusal.text);
    turn_away(connection, &refusal, hello->session, now);
    free(call);
}

static bool may_join(const usw_call *call, const peer_identity *who, const usw_message *join)
{
    return call->session->id == join->session && !call->ended && call->streams < USW_STREAMS_MAX &&
           identity_same_key(&call->who, who) &&
           !strcmp(call->who.address.text, who->address.text) &&
           !CRYPTO_memcmp(&call->token, &join->token, sizeof join->token);
}

static void take_join(usw_server *server, usw_connection *connection, const peer_identity *who,
                      const usw_message *join, int64_t now)
{
    usw_call *call = server->calls;
    while (call && !may_join(call, who, join))
        call = call->next;
    if (!call) {
        usw_ending refusal = {.cause = USW_REFUSED, .text = "no such session takes another stream"};
        turn_away(connection, &refusal, join->session, now);
        return;
    }
    call->connections[call->streams++] = connection;
    call->session->figures.streams = call->streams;
    call->session->due = now;
    usw_connection_send(connection, &(usw_message){.type = USW_JOIN, .session = join->session},
                        NULL);
}

/* The first message of a connection. `fault` is NULL unless it is malformed. */
static void take_first(usw_server *server, usw_listener *listener, const usw_received *received,
                       const char *fault, int64_t now)
{
    peer_identity who;
    usw_connection *connection =
        usw_auth_identify(received, &who) ? usw_listener_claim(listener, received, now) : NULL;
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
        server->hooks.refused(server->hooks.context, &who, NULL, refusal.text);
        turn_away(connection, &refusal, 0, now);
    }
}

static usw_call *call_of(const usw_server *server, const usw_listener *listener,
                         const usw_received *received, bool sound)
{
    for (usw_call *call = server->calls; call; call = call->next) {
        if (sound && call->session->id != received->message.session)
            continue;
        for (unsigned i = 0; i < call->streams; i++)
            if (usw_connection_brought(call->connections[i], listener, received))
                return call;
    }
    return NULL;
}

static void read_messages(usw_server *server, usw_listener *listener, int64_t now)
{
    for (unsigned i = 0; i < READS_A_STEP; i++) {
        usw_received received;
        pq_error error;
        pq_status status = usw_listener_receive(listener, &received, &error);
        if (status == PQ_END)
            return;
        usw_call *call = call_of(server, listener, &received, status == PQ_OK);
        if (!call)
            take_first(server, listener, &received, status == PQ_OK ? NULL : error.message, now);
        else if (status == PQ_OK)
            usw_received_deliver(&received, call->session, now);
        else
            usw_end(&call->session->ending, USW_MALFORMED, "%s", error.message);
        usw_received_close(&received);
    }
}

/* When it ends for a connection that has closed. */
static int64_t lost_by(const usw_call *call)
{
    int64_t time = USW_NEVER;
    for (unsigned i = 0; i < call->streams; i++)
        if (call->connections[i]->closed)
            time = MIN(time, call->connections[i]->closed + USW_LAST_WORDS);
    return time;
}

bool usw_call_is_lost(const usw_call *call)
{
    return lost_by(call) != USW_NEVER;
}

void usw_call_cut(usw_call *call)
{
    for (unsigned i = 0; i < call->streams; i++)
        usw_connection_cut(call->connections[i]);
}

static void serve(usw_server *server, usw_call *call, int64_t now)
{
    usw_session *session = call->session;
    if (now >= lost_by(call))
        usw_end(&session->ending, USW_BROKEN, "the connection was lost");
    if (session->due <= now)
        call->served = now;
    usw_output output;
    for (unsigned i = 0;
         i < SENDS_A_STEP && session->due <= now && usw_session_next(session, now, &output); i++)
        usw_session_sent(session, usw_connection_send(call->connections[output.stream],
                                                      &output.message, output.body));
    if (session->ending.cause)
        usw_server_dismiss(server, call, now);
}

void usw_server_step(usw_server *server, int64_t now)
{
    usw_auth_step(server->auth, now);
    for (unsigned i = 0; i < server->listener_count; i++) {
        read_messages(server, server->listeners[i], now);
        usw_listener_step(server->listeners[i], now);
    }
    for (usw_call **link = &server->calls, *call; (call = *link);) {
        if (!call->ended)
            serve(server, call, now);
        if (call->ended && usw_session_drained(call->session)) {
            *link = call->next;
            release_connections(call, now);
            free_call(server, call);
            server->trim_at = MIN(server->trim_at, now + TRIM_AFTER);
            continue;
        }
        if (call->ended && now >= call->ended + USW_LAST_WORDS)
            usw_call_cut(call);
        link = &call->next;
    }
    if (now >= server->trim_at) {
        server->trim_at = USW_NEVER;
        malloc_trim(0);
    }
}

usw_crowding usw_server_crowding(usw_server *server)
{
    usw_crowding crowding = server->crowding;
    server->crowding.count = 0;
    server->crowding.foreign = false;
    return crowding;
}

void usw_server_poll_on(usw_server *server, poll_set *polled)
{
    usw_auth_poll_on(server->auth, polled);
    poll_set_until(polled, server->trim_at);
    for (unsigned i = 0; i < server->listener_count; i++)
        usw_listener_poll_on(server->listeners[i], polled);
    for (const usw_call *call = server->calls; call; call = call->next) {
        if (call->ended)
            poll_set_until(polled, clock_steady() + DRAIN_POLL);
        else if (call->session->ending.cause)
            poll_set_until(polled, 0);
        else
            poll_set_until(polled, MIN(call->session->due, lost_by(call)));
    }
}
