#include "usw/zmq/caller.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>

/* A relay that is flooded may cut a connection before it can say why. */
#define OR_FULL "; or it is at its limit of connections, which its log would show"

enum { READS_A_STEP = 32, SENDS_A_STEP = 8, CONNECT_MS = 5000, NEVER_MS = 1 << 30 };

enum {
    EVENTS = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
             ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH,
};

typedef struct stream {
    usw_link_socket link;
    int fd; /* -1 until it has connected */
    bool secured, joined;
} stream;

/* A message that is kept beyond its turn. */
typedef struct kept {
    void *head;
    usw_message message;
} kept;

struct usw_caller {
    void *context;
    usw_target target;
    uint64_t id;
    int64_t timeout, deadline, lost_at;
    usw_session *session;
    usw_ending ending;
    kept welcome, farewell;
    unsigned opened, joined;
    bool no_more_streams;
    stream streams[USW_STREAMS_MAX];
    stream *in_use[USW_STREAMS_MAX]; /* in the order of joining */
};

usw_ending *usw_caller_ending(usw_caller *caller)
{
    return caller->session ? &caller->session->ending : &caller->ending;
}

static pq_status secure(usw_socket *socket, const usw_target *target, pq_error *error)
{
    uint8_t public[USW_KEY_SIZE];
    pq_status status = usw_key_public(target->secret, public, error);
    if (status != PQ_OK)
        return status;
    usw_socket_set_bytes(socket, ZMQ_CURVE_SERVERKEY, target->server_key, USW_KEY_SIZE);
    usw_socket_set_bytes(socket, ZMQ_CURVE_PUBLICKEY, public, USW_KEY_SIZE);
    usw_socket_set_bytes(socket, ZMQ_CURVE_SECRETKEY, target->secret, USW_KEY_SIZE);
    return PQ_OK;
}

static pq_status open_stream(usw_caller *self, const usw_message *first, pq_error *error)
{
    stream *next = &self->streams[self->opened++];
    next->fd = -1;
    pq_status status = usw_link_socket_open(&next->link, self->context, ZMQ_DEALER, EVENTS, error);
    if (status != PQ_OK)
        return status;
    usw_socket *socket = &next->link.socket;
    bool six = strchr(self->target.address.text, ':');
    usw_socket_set(socket, ZMQ_IPV6, six);
    usw_socket_set(socket, ZMQ_CONNECT_TIMEOUT,
                   (int)MIN(CONNECT_MS, self->timeout / 2 / MILLISECOND));
    /* Not -1, which would discard what came just before a connection closed. */
    usw_socket_set(socket, ZMQ_RECONNECT_IVL, NEVER_MS);
    if (self->target.curve)
        status = secure(socket, &self->target, error);
    if (status != PQ_OK || (status = usw_socket_check(socket, error)) != PQ_OK)
        return status;
    char where[sizeof self->target.address + 16];
    snprintf(where, sizeof where, six ? "tcp://[%s]:%u" : "tcp://%s:%u", self->target.address.text,
             self->target.port);
    if (zmq_connect(socket->zmq, where) || !usw_link_socket_send(&next->link, NULL, first, NULL))
        return error_system(error, "cannot connect");
    return PQ_OK;
}

pq_status usw_caller_open(const usw_target *target, usw_message *hello, int64_t now,
                          usw_caller **made, pq_error *error)
{
    usw_caller *self = *made = must_alloc(1, sizeof *self);
    self->target = *target;
    self->timeout = usw_timeout_of(hello);
    self->deadline = now + self->timeout;
    hello->type = USW_HELLO;
    hello->session = self->id = load64(usw_token_make().bytes);
    hello->version = USW_VERSION;
    hello->capabilities |= USW_CAPABILITIES;
    pq_status status = usw_context_open(&self->context, error);
    if (status == PQ_OK)
        status = open_stream(self, hello, error);
    if (status != PQ_OK) {
        usw_caller_close(self);
        *made = NULL;
    }
    return status;
}

void usw_caller_close(usw_caller *caller)
{
    if (!caller)
        return;
    usw_ending *ending = usw_caller_ending(caller);
    usw_end(ending, USW_CLOSED, "it has finished, or is stopping");
    bool telling = caller->joined && !ending->by_peer && ending->cause != USW_BROKEN;
    if (telling) {
        usw_message bye = usw_bye(ending, caller->id);
        usw_link_socket_send(&caller->streams[0].link, NULL, &bye, NULL);
    }
    for (unsigned i = 0; i < caller->opened; i++)
        usw_link_socket_close(&caller->streams[i].link, telling && !i ? USW_LAST_WORDS : 0);
    usw_context_close(caller->context);
    usw_session_free(caller->session);
    free(caller->welcome.head);
    free(caller->farewell.head);
    free(caller);
}

/* A further stream is only an offer: the session goes on without it. */
static void give_up_stream(usw_caller *self, stream *spare)
{
    usw_link_socket_close(&spare->link, 0);
    self->no_more_streams = true;
}

static void note_failure(usw_caller *self, stream *which, int event, int64_t now)
{
    if (which != self->streams && !which->joined)
        give_up_stream(self, which);
    else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
        usw_end(&self->ending, USW_REFUSED,
                "no ALLOW or ACCEPT line there admits this host%s; its log shows what it saw",
                self->target.curve ? " with this key" : " without a key");
    else if (which->fd < 0)
        usw_end(&self->ending, USW_BROKEN,
                "cannot connect; check that a relay is running there, and that no firewall is in "
                "the way");
    else if (!self->lost_at)
        self->lost_at = now;
}

static void read_events(usw_caller *self, stream *which, int64_t now)
{
    int value;
    for (int event; (event = usw_link_socket_event(&which->link, &value));) {
        if (event == ZMQ_EVENT_CONNECTED)
            tcp_prefer_bbr(which->fd = value);
        else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
            which->secured = true;
        else
            note_failure(self, which, event, now);
    }
}

static void keep(kept *copy, usw_received *received)
{
    size_t size = zmq_msg_size(&received->head);
    copy->head = memcpy(must_resize(copy->head, size, 1), zmq_msg_data(&received->head), size);
    usw_decode(copy->head, size, &copy->message, NULL);
}

static void join(usw_caller *self, stream *which)
{
    which->joined = true;
    self->in_use[self->joined++] = which;
    if (self->session)
        self->session->figures.streams = self->joined;
}

static void take_welcome(usw_caller *self, usw_received *received)
{
    if (received->message.version != USW_VERSION) {
        usw_end(&self->ending, USW_REFUSED, "it speaks another version of the protocol");
        return;
    }
    keep(&self->welcome, received);
    join(self, self->streams);
}

static void take(usw_caller *self, stream *which, usw_received *received, int64_t now)
{
    const usw_message *message = &received->message;
    if (which != self->streams && !which->joined) {
        if (message->type == USW_JOIN && message->session == self->id)
            join(self, which);
        else
            give_up_stream(self, which);
    } else if (message->type == USW_BYE && (message->session == self->id || !message->session)) {
        keep(&self->farewell, received);
        usw_end_by_peer(usw_caller_ending(self), message);
    } else if (self->session) {
        usw_received_deliver(received, self->session, now);
    } else if (message->type == USW_WELCOME && message->session == self->id) {
        take_welcome(self, received);
    }
}

static bool is_paused(usw_caller *self)
{
    return (self->welcome.head && !self->session) || usw_caller_ending(self)->cause;
}

static void read_messages(usw_caller *self, stream *which, int64_t now)
{
    for (unsigned i = 0; i < READS_A_STEP && !is_paused(self); i++) {
        usw_received received;
        pq_error error;
        pq_status status = usw_link_socket_receive(&which->link, &received, &error);
        if (status == PQ_END)
            return;
        if (status == PQ_OK)
            take(self, which, &received, now);
        else
            usw_end(usw_caller_ending(self), USW_MALFORMED, "%s", error.message);
        usw_received_close(&received);
    }
}

static void add_streams(usw_caller *self)
{
    usw_message request = {
        .type = USW_JOIN, .session = self->id, .token = self->welcome.message.token};
    while (self->opened < self->session->figures.wanted && !self->no_more_streams)
        if (open_stream(self, &request, NULL) != PQ_OK)
            give_up_stream(self, &self->streams[self->opened - 1]);
}

static void send_some(usw_caller *self, int64_t now)
{
    usw_session *session = self->session;
    usw_output output;
    for (unsigned i = 0; i < SENDS_A_STEP && usw_session_next(session, now, &output); i++)
        usw_session_sent(session, usw_link_socket_send(&self->in_use[output.stream]->link, NULL,
                                                       &output.message, output.body));
}

static void end_lost(usw_caller *self)
{
    if (self->streams[0].secured)
        usw_end(usw_caller_ending(self), USW_BROKEN, "the connection was lost");
    else if (self->target.curve)
        usw_end(&self->ending, USW_REFUSED,
                "the handshake failed; check that the key given is that relay's public key, and "
                "that it has a KEY line" OR_FULL);
    else
        usw_end(&self->ending, USW_BROKEN,
                "the handshake failed; if that relay has a KEY line, give its public key (key=, or "
                "--key); if it has none, check that the port is pqrelay's" OR_FULL);
}

void usw_caller_step(usw_caller *caller, int64_t now)
{
    for (unsigned i = 0; i < caller->opened; i++) {
        read_events(caller, &caller->streams[i], now);
        read_messages(caller, &caller->streams[i], now);
    }
    if (is_paused(caller))
        return;
    if (caller->lost_at && now >= caller->lost_at + USW_LAST_WORDS) {
        end_lost(caller);
    } else if (caller->session) {
        send_some(caller, now);
        add_streams(caller);
    } else if (now >= caller->deadline) {
        usw_end(&caller->ending, USW_SILENT,
                "no answer in %s; check that a relay is running there, and that no firewall is in "
                "the way",
                show_duration(caller->timeout).text);
    }
}

void usw_caller_poll_on(usw_caller *caller, poll_set *polled)
{
    for (unsigned i = 0; i < caller->opened; i++)
        usw_link_socket_poll_on(&caller->streams[i].link, polled);
    poll_set_until(polled, caller->session ? caller->session->due : caller->deadline);
    if (caller->lost_at)
        poll_set_until(polled, caller->lost_at + USW_LAST_WORDS);
}

bool usw_caller_is_unanswered(const usw_caller *caller)
{
    return caller->streams[0].fd >= 0 && !caller->streams[0].secured;
}

const usw_message *usw_caller_welcome(const usw_caller *caller)
{
    return caller->welcome.head ? &caller->welcome.message : NULL;
}

static unsigned survey(const void *transport, tcp_figures paths[USW_STREAMS_MAX])
{
    const usw_caller *caller = transport;
    for (unsigned i = 0; i < caller->joined; i++)
        paths[i] = tcp_figures_of(caller->in_use[i]->fd);
    return caller->joined;
}

void usw_caller_attach(usw_caller *caller, usw_session *session)
{
    caller->session = session;
    session->survey = survey;
    session->transport = caller;
}

const usw_message *usw_caller_farewell(const usw_caller *caller)
{
    return caller->farewell.head ? &caller->farewell.message : NULL;
}
