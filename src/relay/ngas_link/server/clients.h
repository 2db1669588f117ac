/* Bounds the connections. One that has no admitted request in hand makes way for a newcomer, so
 * strangers and silent callers keep nobody out. Any thread may call these. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

enum { NGAS_CLIENTS = 512 };

typedef struct ngas_clients {
    pthread_mutex_t lock;
    TAILQ_HEAD(, ngas_client) idle; /* the longest idle first */
    unsigned idle_count, busy_count;
} ngas_clients;

void clients_start(ngas_clients *clients);

/* For MHD_OPTION_NOTIFY_CONNECTION, with the clients as context. */
void clients_note_connection(void *clients, struct MHD_Connection *connection, void **own,
                             enum MHD_ConnectionNotificationCode event);

/* False if too many are busy already. */
bool clients_begin_request(ngas_clients *clients, struct MHD_Connection *connection);
void clients_end_request(ngas_clients *clients, struct MHD_Connection *connection);
