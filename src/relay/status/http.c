/* One poll() loop drives libmicrohttpd and the monitor. See http.h. */
#include "relay/status/http.h"

#include "base/bytes.h"
#include "relay/status/monitor.h"
#include "relay/status/routes.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

enum { CONNECTIONS = 512, IDLE_SECONDS = 20 };

/* Returns a listening socket, or -1 with errno set. */
static int listen_at(const struct addrinfo *at, bool every_address)
{
    int fd = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (at->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){!every_address}, sizeof(int));
    if (bind(fd, at->ai_addr, at->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static pq_status listen_on(const endpoint *where, int *fd, pq_error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%u", where->port);
    bool every = !strcmp(where->host, "*");
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(every ? "::" : where->host, port, &hints, &found);
    if (failure)
        return error_set(error, PQ_NOT_FOUND, "%s: %s", where->host, gai_strerror(failure));
    *fd = listen_at(found, every);
    freeaddrinfo(found);
    return *fd >= 0 ? PQ_OK : error_system(error, "cannot listen on %s", endpoint_show(where).text);
}

static pq_status start_server(worker *self, monitor *watching, struct MHD_Daemon **server,
                              pq_error *error)
{
    int fd = -1;
    pq_status status = listen_on(&self->line->http.address, &fd, error);
    if (status != PQ_OK)
        return status;
    *server =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, routes_answer, watching,
                         MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS,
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
