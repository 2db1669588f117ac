/* One poll() loop drives libmicrohttpd and the monitor. */
#include "relay/http/worker.h"

#include "base/bytes.h"
#include "net/tcp.h"
#include "relay/http/clients.h"
#include "relay/http/monitor.h"
#include "relay/http/routes.h"

#include <poll.h>

enum { CONNECTIONS = 2 * HTTP_CLIENTS, IDLE_SECONDS = 10 };

typedef struct http_server {
    monitor *watching;
    http_clients clients;
    struct MHD_Daemon *daemon;
} http_server;

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    http_server *server = context;
    if (*request) /* the first call brings only the headers */
        http_clients_note_request(&server->clients, connection);
    return routes_answer(server->watching, connection, path, method, version, upload, upload_size,
                         request);
}

static pq_status start_server(worker *self, http_server *server, pq_error *error)
{
    const endpoint *where = &self->line->http.address;
    int fd;
    pq_status status = tcp_listen(where->host, where->port, &fd, error);
    if (status != PQ_OK) {
        error_prefix(error, "%s:%u", self->line->file, self->line->number);
        return status;
    }
    http_clients_start(&server->clients);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, answer, server, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_NOTIFY_CONNECTION, http_clients_note_connection, &server->clients,
        MHD_OPTION_NOTIFY_COMPLETED, http_clients_note_answered, &server->clients, MHD_OPTION_END);
    return server->daemon ? PQ_OK : error_system(error, "cannot start the HTTP server");
}

static pq_status serve(worker *self, http_server *server, pq_error *error)
{
    struct pollfd waits[] = {
        {.events = POLLIN},
        {.events = POLLIN, .fd = self->signal_fd},
        {.events = POLLIN,
         .fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd},
    };
    while (worker_check(self) != WORKER_STOP) {
        if (MHD_run(server->daemon) != MHD_YES)
            return error_set(error, PQ_SYSTEM, "the HTTP server has failed");
        int64_t due = monitor_work(server->watching, &waits[0].fd);
        int64_t cut = http_clients_cut_late(&server->clients) - clock_steady();
        due = MAX(MIN(due, cut), 0);
        MHD_UNSIGNED_LONG_LONG wait = (uint64_t)(due + MILLISECOND - 1) / MILLISECOND, its_own;
        if (MHD_get_timeout(server->daemon, &its_own) == MHD_YES)
            wait = MIN(wait, its_own);
        poll(waits, COUNT_OF(waits), (int)wait);
    }
    return PQ_OK;
}

pq_status http_run(worker *self, pq_error *error)
{
    http_server server;
    pq_status status = monitor_open(self, &server.watching, error);
    if (status != PQ_OK)
        return status;
    status = start_server(self, &server, error);
    if (status == PQ_OK) {
        worker_ready(self);
        status = serve(self, &server, error);
        MHD_stop_daemon(server.daemon);
    }
    monitor_close(server.watching);
    return status;
}
