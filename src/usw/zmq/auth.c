#include "usw/zmq/auth.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define ASK_AGAIN (5 * MILLISECOND)

/* The frames of a request, as ZeroMQ's RFC 27 has them. The first four start the reply too. */
enum { ROUTE, DELIMITER, RELEASE, REQUEST_ID, DOMAIN, ADDRESS, PEER_ID, MECHANISM, KEY, FRAMES };
enum { KEY_DIGITS = 2 * USW_KEY_SIZE, WAITING_MAX = 1024 };

typedef struct request {
    zmq_msg_t frames[FRAMES];
    usw_identity who;
    struct request *next;
} request;

struct usw_gate {
    usw_socket socket;
    usw_judge *judge;
    void *context;
    request *waiting;
    unsigned waiting_count;
};

pq_status usw_gate_open(void *zmq_context, usw_judge *judge, void *context, usw_gate **made,
                        pq_error *error)
{
    usw_gate *gate = *made = must_alloc(1, sizeof *gate);
    *gate = (usw_gate){.judge = judge, .context = context};
    pq_status status = usw_socket_open(&gate->socket, zmq_context, ZMQ_ROUTER, error);
    if (status == PQ_OK && zmq_bind(gate->socket.zmq, "inproc://zeromq.zap.01"))
        status = error_system(error, "cannot check who connects");
    if (status != PQ_OK) {
        usw_gate_close(gate);
        *made = NULL;
    }
    return status;
}

static void free_request(request *asked)
{
    for (int i = 0; i < FRAMES; i++)
        zmq_msg_close(&asked->frames[i]);
    free(asked);
}

void usw_gate_close(usw_gate *gate)
{
    if (!gate)
        return;
    for (request *asked; (asked = gate->waiting); free_request(asked))
        gate->waiting = asked->next;
    usw_socket_close(&gate->socket, 0);
    free(gate);
}

static request *read_request(usw_gate *gate)
{
    request *asked = must_alloc(1, sizeof *asked);
    zmq_msg_t *frames = asked->frames;
    for (int i = 0; i < FRAMES; i++)
        zmq_msg_init(&frames[i]);
    int at = 0;
    while (usw_socket_read(&gate->socket, &frames[at]) && zmq_msg_more(&frames[at]))
        at = MIN(at + 1, KEY);
    if (!at) {
        free_request(asked);
        return NULL;
    }
    usw_address address;
    snprintf(address.text, sizeof address.text, "%.*s", (int)zmq_msg_size(&frames[ADDRESS]),
             (const char *)zmq_msg_data(&frames[ADDRESS]));
    asked->who.address = usw_address_of(address.text);
    asked->who.has_key = zmq_msg_size(&frames[KEY]) == USW_KEY_SIZE;
    if (asked->who.has_key)
        memcpy(asked->who.key, zmq_msg_data(&frames[KEY]), USW_KEY_SIZE);
    return asked;
}

/* A part lost to a signal would run this reply into the next. A ROUTER fails in no other way: it
 * drops a reply whose connection has gone. */
static void send_part(usw_gate *gate, const void *bytes, size_t size, int flags)
{
    while (zmq_send(gate->socket.zmq, bytes, size, flags) < 0 && errno == EINTR)
        continue;
}

/* The identity rides with the connection as its user id: "KEY NAME", either of which may be empty.
 */
static void reply(usw_gate *gate, request *asked, bool admitted)
{
    char key[KEY_DIGITS + 1] = "", user[sizeof key + sizeof asked->who.name];
    if (asked->who.has_key)
        hex_encode(key, asked->who.key, USW_KEY_SIZE);
    snprintf(user, sizeof user, "%s %s", key, asked->who.name);
    for (int i = ROUTE; i <= REQUEST_ID; i++)
        send_part(gate, zmq_msg_data(&asked->frames[i]), zmq_msg_size(&asked->frames[i]),
                  ZMQ_SNDMORE);
    send_part(gate, admitted ? "200" : "400", 3, ZMQ_SNDMORE);
    send_part(gate, "", 0, ZMQ_SNDMORE);
    send_part(gate, user, strlen(user), ZMQ_SNDMORE);
    send_part(gate, "", 0, 0);
    gate->socket.unread = true;
}

static void consider(usw_gate *gate, request *asked, int64_t now)
{
    usw_verdict verdict = gate->judge(gate->context, &asked->who, now);
    if (verdict == USW_UNDECIDED && gate->waiting_count < WAITING_MAX) {
        asked->next = gate->waiting;
        gate->waiting = asked;
        gate->waiting_count++;
        return;
    }
    reply(gate, asked, verdict == USW_ADMIT);
    free_request(asked);
}

void usw_gate_step(usw_gate *gate, int64_t now)
{
    request *earlier = gate->waiting;
    gate->waiting = NULL;
    gate->waiting_count = 0;
    for (request *asked; (asked = earlier); consider(gate, asked, now))
        earlier = asked->next;
    for (request *asked; gate->socket.unread && (asked = read_request(gate));)
        consider(gate, asked, now);
}

void usw_gate_watch(usw_gate *gate, usw_watch *watch)
{
    usw_socket_watch(&gate->socket, watch);
    if (gate->waiting)
        usw_watch_until(watch, clock_steady() + ASK_AGAIN);
}

bool usw_gate_identify(const usw_received *received, usw_identity *who)
{
    const char *address = zmq_msg_gets(&received->head, "Peer-Address");
    const char *user = zmq_msg_gets(&received->head, "User-Id");
    const char *blank = user ? strchr(user, ' ') : NULL;
    if (!address || !blank)
        return false;
    *who = (usw_identity){.address = usw_address_of(address)};
    char key[KEY_DIGITS + 1];
    snprintf(key, sizeof key, "%.*s", (int)(blank - user), user);
    who->has_key = hex_decode(who->key, USW_KEY_SIZE, key);
    text_copy(who->name, sizeof who->name, blank + 1);
    return true;
}

bool usw_same_key(const usw_identity *a, const usw_identity *b)
{
    return a->has_key == b->has_key && !memcmp(a->key, b->key, USW_KEY_SIZE);
}
