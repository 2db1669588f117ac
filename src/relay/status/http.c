/* One poll() loop drives libmicrohttpd and the monitor. See http.h. */
#include "relay/status/http.h"

#include "base/bytes.h"
#include "relay/status/monitor.h"
#include "relay/status/routes.h"
#include "usw/tcp.h"

#include <poll.h>

enum { CONNECTIONS = 2048, IDLE_SECONDS = 10 };

static pq_status start_server(worker *self, monitor *watching, struct MHD_Daemon **server,
                              pq_error *error)
{
    const endpoint *where = &self->line->http.address;
    int fd;
    pq_status status = usw_tcp_listen(where->host, where->port, &fd, error);
    if (status != PQ_OK) {
        error_prefix(error, "%s:%u", self->line->file, self->line->number);
        return status;
    }
    *server = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, routes_answer, watching,
                               MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                               CONNECTIONS, MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS / 2,
                               MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    return *server ? PQ_OK : error_system(error, "cannot start the HTTP server");
}

static void serve(worker *self, monitor *watching, struct MHD_Daemon *server)
{
    struct pollfd waits[] = {
        {.events = POLLIN},
        {.events = POLLIN, .fd = self->signal_fd},
        {.events = POLLIN, .fd = MHD_get_daemon_info(server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd},
    };
    while (worker_check(self) != WORKER_STOP) {
        MHD_run(server);
        int64_t due = monitor_work(watching, &waits[0].fd);
        MHD_UNSIGNED_LONG_LONG wait = (uint64_t)(due + MILLISECOND - 1) / MILLISECOND, its_own;
        if (MHD_get_timeout(server, &its_own) == MHD_YES)
            wait = MIN(wait, its_own);
        poll(waits, COUNT_OF(waits), (int)wait);
    }
}

pq_status http_run(worker *self, pq_error *error)
{
    monitor *watching;
    pq_status status = monitor_open(self, &watching, error);
    if (status != PQ_OK)
        return status;
    struct MHD_Daemon *server;
    status = start_server(self, watching, &server, error);
    if (status == PQ_OK) {
        worker_ready(self);
        serve(self, watching, server);
        MHD_stop_daemon(server);
    }
    monitor_close(watching);
    return status;
}
