#include "relay/ngas_link/server/server.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/inspect.h"
#include "relay/ngas_link/server/desk.h"
#include "relay/ngas_link/server/ingest.h"

#include <stdlib.h>
#include <unistd.h>

#define CALLER_SHOWN MINUTE

static ngas_terms *new_terms(const config *settings, config *own)
{
    ngas_terms *terms = must_alloc(1, sizeof *terms);
    *terms = (ngas_terms){settings, own, 1};
    return terms;
}

ngas_server *server_new(worker *self)
{
    ngas_server *server = must_alloc(1, sizeof *server);
    server->name = self->config->name;
    server->queue_path = self->config->queue;
    server->counters = self->counters;
    server->row = self->row;
    server->queue = self->queue;
    server->terms = new_terms(self->config, NULL);
    server->ingest = ingest_new(server);
    pthread_mutex_init(&server->lock, NULL);
    pthread_mutex_init(&server->numbering, NULL);
    clients_start(&server->clients);
    pool_start(&server->desks);
    return server;
}

void server_free(ngas_server *server)
{
    for (unsigned i = 0; i < server->desks.count; i++)
        desk_close(server->desks.idle[i]);
    ingest_free(server->ingest);
    access_names_close(&server->names);
    server_give_terms(server, server->terms);
    free(server);
}

bool server_reload(ngas_server *server, const config *settings)
{
    config *own = config_load(settings->path, &(findings){.quiet = true});
    if (!own || config_fingerprint(own) != config_fingerprint(settings)) {
        config_free(own);
        return false;
    }
    pthread_mutex_lock(&server->lock);
    ngas_terms *old = server->terms;
    server->terms = new_terms(own, own);
    pthread_mutex_unlock(&server->lock);
    server_give_terms(server, old);
    return true;
}

ngas_terms *server_take_terms(ngas_server *server)
{
    pthread_mutex_lock(&server->lock);
    ngas_terms *terms = server->terms;
    terms->users++;
    pthread_mutex_unlock(&server->lock);
    return terms;
}

void server_give_terms(ngas_server *server, ngas_terms *terms)
{
    pthread_mutex_lock(&server->lock);
    if (--terms->users == 0) {
        config_free(terms->own);
        free(terms);
    }
    pthread_mutex_unlock(&server->lock);
}

counter_row *server_caller(ngas_server *server, row_kind kind, const peer_identity *who)
{
    pthread_mutex_lock(&server->lock);
    counter_row *row = counters_claim(server->counters, kind, "ngas", who->address.text, false);
    size_t at = 0;
    while (at < server->caller_count && server->callers[at].row != row)
        at++;
    server->callers[at] = (struct ngas_caller){row, clock_steady()};
    server->caller_count = MAX(server->caller_count, at + 1);
    row->streams++;
    row_set_state(row, ROW_UP);
    pthread_mutex_unlock(&server->lock);
    return row;
}

void server_tend(ngas_server *server)
{
    int64_t now = clock_steady();
    pthread_mutex_lock(&server->lock);
    for (size_t i = server->caller_count; i-- > 0;) {
        struct ngas_caller *caller = &server->callers[i];
        if (caller->row->streams) {
            caller->seen = now;
        } else if (now - caller->seen > CALLER_SHOWN) {
            row_set_state(caller->row, ROW_DOWN);
            *caller = server->callers[--server->caller_count];
        }
    }
    pthread_mutex_unlock(&server->lock);
}

bool server_store_is_before(ngas_server *server, const config_line *store, uint64_t seq)
{
    pq_cursor_state *cursors = NULL;
    size_t count = 0;
    bool before = false;
    pthread_mutex_lock(&server->lock);
    pq_cursor_list(server->queue, &cursors, &count, NULL);
    pthread_mutex_unlock(&server->lock);
    for (size_t i = 0; i < count; i++)
        before |= config_line_has_cursor(store, cursors[i].kind, cursors[i].name) &&
                  cursors[i].position.seq < seq;
    free(cursors);
    return before;
}

bool server_queue_has(ngas_server *server, uint64_t queue, uint64_t seq)
{
    pq_stats stats;
    pthread_mutex_lock(&server->lock);
    bool has = load64(pq_id(server->queue)) == queue &&
               pq_stat(server->queue, &stats, NULL) == PQ_OK && stats.oldest_seq <= seq &&
               seq <= stats.newest_seq;
    pthread_mutex_unlock(&server->lock);
    return has;
}

bool server_pause(const ngas_server *server, int64_t start, int64_t patience)
{
    int64_t waited = clock_steady() - start;
    if (waited >= patience || server->stopping)
        return false;
    usleep((useconds_t)MIN(MILLISECOND / 2 + waited / 4, 100 * MILLISECOND));
    return true;
}
