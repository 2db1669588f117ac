/* Bounds how long, and how many, HTTP clients may stay. libmicrohttpd times only silence, so a
 * client that sent a byte now and then would keep its place for ever. */
#pragma once

#include <microhttpd.h>
#include <stdint.h>
#include <sys/queue.h>

/* With more than this many, the one that has waited longest makes way. */
enum { HTTP_CLIENTS = 1000 };

typedef struct http_clients {
    TAILQ_HEAD(, http_client) all; /* the longest waiting first */
    unsigned count;
} http_clients;

void http_clients_start(http_clients *clients);

/* For MHD_OPTION_NOTIFY_CONNECTION and MHD_OPTION_NOTIFY_COMPLETED, with the clients as context. */
void http_clients_note_connection(void *clients, struct MHD_Connection *connection, void **own,
                                  enum MHD_ConnectionNotificationCode event);
void http_clients_note_answered(void *clients, struct MHD_Connection *connection, void **request,
                                enum MHD_RequestTerminationCode how);

/* Its request is whole: it now has time to read the answer. */
void http_clients_note_request(http_clients *clients, struct MHD_Connection *connection);

/* Cuts those that are late. Returns when to call again, on the steady clock. */
int64_t http_clients_cut_late(http_clients *clients);
