/* LISTEN: libmicrohttpd gives each connection a thread, so a request may wait for a disk or for
 * room. The main thread only follows reloads. */
#include "relay/ngas_link/workers.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/ngas_link/server/exchange.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>

enum { SILENT_SECONDS = 60, TEND_EVERY_MS = 1000 };
#define CONNECTION_MEMORY (256 * KIB) /* half of it is what an upload is read into */

static pq_status start_listener(ngas_listener *door, pq_error *error)
{
    const config_line *line = door->line;
    int fd;
    pq_status status = tcp_listen(line->listen.address.host, line->listen.address.port, &fd, error);
    if (status != PQ_OK) {
        error_prefix(error, "%s:%u", line->file, line->number);
        return status;
    }
    /* clang-format off */
    door->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        exchange_step, door,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, 2 * NGAS_CLIENTS,
        MHD_OPTION_CONNECTION_TIMEOUT, SILENT_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_CONNECTION, clients_note_connection, &door->server->clients,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_end, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    return door->daemon ? PQ_OK : error_system(error, "cannot start the NGAS server");
}

/* So that it takes no signal that the main thread waits for. */
static pq_status start_without_signals(ngas_listener *door, pq_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pq_status status = start_listener(door, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

static void serve(worker *self, ngas_server *server)
{
    worker_ready(self);
    for (worker_request asked; (asked = worker_check(self)) != WORKER_STOP;) {
        if (asked == WORKER_RELOAD && !server_reload(server, self->config))
            return;
        server_tend(server);
        poll(&(struct pollfd){self->signal_fd, POLLIN, 0}, 1, TEND_EVERY_MS);
    }
}

pq_status ngas_serve_run(worker *self, pq_error *error)
{
    ngas_server *server = server_new(self);
    ngas_listener *doors = must_alloc(self->config->line_count, sizeof *doors), *end = doors;
    pq_status status = PQ_OK;
    for (size_t i = 0; status == PQ_OK && i < self->config->line_count; i++) {
        const config_line *line = &self->config->lines[i];
        if (line->kind != CONFIG_LISTEN || line->protocol != PROTOCOL_NGAS)
            continue;
        *end = (ngas_listener){.server = server, .line = line};
        status = start_without_signals(end, error);
        end += status == PQ_OK;
    }
    if (status == PQ_OK)
        serve(self, server);
    server->stopping = true;
    while (end > doors)
        MHD_stop_daemon((--end)->daemon);
    free(doors);
    server_free(server);
    return status;
}
