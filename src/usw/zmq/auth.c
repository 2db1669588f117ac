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
    peer_identity who;
    struct request *next;
} request;

struct usw_auth {
    usw_socket socket;
    usw_judge *judge;
    void *context;
    request *waiting;
    unsigned waiting_count;
};

pq_status usw_auth_open(void *zmq_context, usw_judge *judge, void *context, usw_auth **made,
                        pq_error *error)
{
    usw_auth *auth = *made = must_alloc(1, sizeof *auth);
    *auth = (usw_auth){.judge = judge, .context = context};
    pq_status status = usw_socket_open(&auth->socket, zmq_context, ZMQ_ROUTER, error);
    if (status == PQ_OK && zmq_bind(auth->socket.zmq, "inproc://zeromq.zap.01"))
        status = error_system(error, "cannot check who connects");
    if (status != PQ_OK) {
        usw_auth_close(auth);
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

void usw_auth_close(usw_auth *auth)
{
    if (!auth)
        return;
    for (request *asked; (asked = auth->waiting); free_request(asked))
        auth->waiting = asked->next;
    usw_socket_close(&auth->socket, 0);
    free(auth);
}

static request *read_request(usw_auth *auth)
{
    request *asked = must_alloc(1, sizeof *asked);
    zmq_msg_t *frames = asked->frames;
    for (int i = 0; i < FRAMES; i++)
        zmq_msg_init(&frames[i]);
    int at = 0;
    while (usw_socket_read(&auth->socket, &frames[at]) && zmq_msg_more(&frames[at]))
        at = MIN(at + 1, KEY);
    if (!at) {
        free_request(asked);
        return NULL;
    }
    net_address address;
    snprintf(address.text, sizeof address.text, "%.*s", (int)zmq_msg_size(&frames[ADDRESS]),
             (const char *)zmq_msg_data(&frames[ADDRESS]));
    asked->who.address = net_address_of(address.text);
    asked->who.has_key = zmq_msg_size(&frames[KEY]) == USW_KEY_SIZE;
    if (asked->who.has_key)
        memcpy(asked->who.key, zmq_msg_data(&frames[KEY]), USW_KEY_SIZE);
    return asked;
}

/* A part lost to a signal would run this reply into the next. A ROUTER fails in no other way: it
 * drops a reply whose connection has gone. */
static void send_part(usw_auth *auth, const void *bytes, size_t size, int flags)
{
    while (zmq_send(auth->socket.zmq, bytes, size, flags) < 0 && errno == EINTR)
        continue;
}

/* The identity rides with the connection as its user id: "KEY NAME", either of which may be empty.
 */
static void reply(usw_auth *auth, request *asked, bool admitted)
{
    char key[KEY_DIGITS + 1] = "", user[sizeof key + sizeof asked->who.name];
    if (asked->who.has_key)
        hex_encode(key, asked->who.key, USW_KEY_SIZE);
    snprintf(user, sizeof user, "%s %s", key, asked->who.name);
    for (int i = ROUTE; i <= REQUEST_ID; i++)
        send_part(auth, zmq_msg_data(&asked->frames[i]), zmq_msg_size(&asked->frames[i]),
                  ZMQ_SNDMORE);
    send_part(auth, admitted ? "200" : "400", 3, ZMQ_SNDMORE);
    send_part(auth, "", 0, ZMQ_SNDMORE);
    send_part(auth, user, strlen(user), ZMQ_SNDMORE);
    send_part(auth, "", 0, 0);
    auth->socket.unread = true;
}

static void consider(usw_auth *auth, request *asked, int64_t now)
{
    admission verdict = auth->judge(auth->context, &asked->who, now);
    if (verdict == PEER_UNDECIDED && auth->waiting_count < WAITING_MAX) {
        asked->next = auth->waiting;
        auth->waiting = asked;
        auth->waiting_count++;
        return;
    }
    reply(auth, asked, verdict == PEER_ADMITTED);
    free_request(asked);
}

void usw_auth_step(usw_auth *auth, int64_t now)
{
    request *earlier = auth->waiting;
    auth->waiting = NULL;
    auth->waiting_count = 0;
    for (request *asked; (asked = earlier); consider(auth, asked, now))
        earlier = asked->next;
    for (request *asked; auth->socket.unread && (asked = read_request(auth));)
        consider(auth, asked, now);
}

void usw_auth_poll_on(usw_auth *auth, poll_set *polled)
{
    usw_socket_poll_on(&auth->socket, polled);
    if (auth->waiting)
        poll_set_until(polled, clock_steady() + ASK_AGAIN);
}

bool usw_auth_identify(const usw_received *received, peer_identity *who)
{
    const char *address = zmq_msg_gets(&received->head, "Peer-Address");
    const char *user = zmq_msg_gets(&received->head, "User-Id");
    const char *blank = user ? strchr(user, ' ') : NULL;
    if (!address || !blank)
        return false;
    *who = (peer_identity){.address = net_address_of(address)};
    char key[KEY_DIGITS + 1];
    snprintf(key, sizeof key, "%.*s", (int)(blank - user), user);
    who->has_key = hex_decode(who->key, USW_KEY_SIZE, key);
    text_copy(who->name, sizeof who->name, blank + 1);
    return true;
}
