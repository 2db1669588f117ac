#include "relay/ngas_link/server/clients.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <sys/socket.h>

enum { IDLE_MOST = NGAS_CLIENTS * 3 / 4 }; /* the rest is for those that have just been cut */

typedef enum client_state { CLIENT_GONE, CLIENT_IDLE, CLIENT_BUSY } client_state;

typedef struct ngas_client {
    TAILQ_ENTRY(ngas_client) place;
    int fd;
    client_state state;
} ngas_client;

void clients_start(ngas_clients *clients)
{
    *clients = (ngas_clients){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&clients->idle);
}

static void move(ngas_clients *clients, ngas_client *client, client_state state)
{
    if (client->state == CLIENT_IDLE)
        TAILQ_REMOVE(&clients->idle, client, place);
    if (state == CLIENT_IDLE)
        TAILQ_INSERT_TAIL(&clients->idle, client, place);
    clients->idle_count += (unsigned)((state == CLIENT_IDLE) - (client->state == CLIENT_IDLE));
    clients->busy_count += (unsigned)((state == CLIENT_BUSY) - (client->state == CLIENT_BUSY));
    client->state = state;
}

void clients_note_connection(void *clients, struct MHD_Connection *connection, void **own,
                             enum MHD_ConnectionNotificationCode event)
{
    ngas_clients *self = clients;
    pthread_mutex_lock(&self->lock);
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        move(self, *own, CLIENT_GONE);
        free(*own);
    } else {
        if (self->idle_count >= IDLE_MOST) {
            shutdown(TAILQ_FIRST(&self->idle)->fd, SHUT_RDWR);
            move(self, TAILQ_FIRST(&self->idle), CLIENT_GONE);
        }
        ngas_client *client = *own = must_alloc(1, sizeof *client);
        client->fd =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        move(self, client, CLIENT_IDLE);
    }
    pthread_mutex_unlock(&self->lock);
}

static bool change(ngas_clients *clients, struct MHD_Connection *connection, client_state from,
                   client_state to)
{
    ngas_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    pthread_mutex_lock(&clients->lock);
    bool may = client->state == from && (to != CLIENT_BUSY || clients->busy_count < NGAS_CLIENTS);
    if (may)
        move(clients, client, to);
    pthread_mutex_unlock(&clients->lock);
    return may;
}

bool clients_begin_request(ngas_clients *clients, struct MHD_Connection *connection)
{
    return change(clients, connection, CLIENT_IDLE, CLIENT_BUSY);
}

void clients_end_request(ngas_clients *clients, struct MHD_Connection *connection)
{
    change(clients, connection, CLIENT_BUSY, CLIENT_IDLE);
}
