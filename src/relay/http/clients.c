#include "relay/http/clients.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"

#include <stdlib.h>
#include <sys/socket.h>

#define REQUEST_WITHIN (10 * SECOND)
#define ANSWER_WITHIN MINUTE

typedef struct http_client {
    TAILQ_ENTRY(http_client) place;
    int fd;
    int64_t deadline; /* 0 while it is not listed */
} http_client;

void http_clients_start(http_clients *clients)
{
    TAILQ_INIT(&clients->all);
    clients->count = 0;
}

static void unlist(http_clients *clients, http_client *client)
{
    if (!client->deadline)
        return;
    TAILQ_REMOVE(&clients->all, client, place);
    clients->count--;
    client->deadline = 0;
}

static void list(http_clients *clients, http_client *client, int64_t time)
{
    client->deadline = clock_steady() + time;
    TAILQ_INSERT_TAIL(&clients->all, client, place);
    clients->count++;
}

/* libmicrohttpd then meets the end of the stream, and closes the descriptor. */
static void cut(http_clients *clients, http_client *client)
{
    shutdown(client->fd, SHUT_RDWR);
    unlist(clients, client);
}

static void allow(http_clients *clients, struct MHD_Connection *connection, int64_t time)
{
    http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client->deadline)
        return;
    unlist(clients, client);
    list(clients, client, time);
}

void http_clients_note_connection(void *clients, struct MHD_Connection *connection, void **own,
                                  enum MHD_ConnectionNotificationCode event)
{
    http_clients *self = clients;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        unlist(self, *own);
        free(*own);
        return;
    }
    if (self->count == HTTP_CLIENTS)
        cut(self, TAILQ_FIRST(&self->all));
    http_client *client = *own = must_alloc(1, sizeof *client);
    client->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    list(self, client, REQUEST_WITHIN);
}

void http_clients_note_answered(void *clients, struct MHD_Connection *connection, void **request,
                                enum MHD_RequestTerminationCode how)
{
    (void)request, (void)how;
    allow(clients, connection, REQUEST_WITHIN);
}

void http_clients_note_request(http_clients *clients, struct MHD_Connection *connection)
{
    allow(clients, connection, ANSWER_WITHIN);
}

int64_t http_clients_cut_late(http_clients *clients)
{
    int64_t now = clock_steady(), due = now + HOUR;
    for (http_client *client = TAILQ_FIRST(&clients->all), *next; client; client = next) {
        next = TAILQ_NEXT(client, place);
        if (client->deadline <= now)
            cut(clients, client);
        else
            due = MIN(due, client->deadline);
    }
    return due;
}
