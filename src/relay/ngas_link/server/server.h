/* What the threads of the NGAS server share. */
#pragma once

#include "relay/link/access.h"
#include "relay/ngas_link/server/clients.h"
#include "relay/ngas_link/server/pool.h"
#include "relay/worker/worker.h"

enum { SERVER_PASSWORDS = 64, PASSWORD_PROOF_SIZE = 32 };

/* A configuration, which lasts while any request uses it. */
typedef struct ngas_terms {
    const config *settings;
    config *own; /* the same, unless it is the worker's first */
    unsigned users;
} ngas_terms;

typedef struct ngas_server {
    const char *name, *queue_path;
    counters *counters;
    counter_row *row;
    atomic_bool stopping;
    ngas_clients clients;
    pool desks;
    pthread_mutex_t numbering; /* held by the desk that writes to the index */
    struct ingest *ingest;
    _Atomic uint64_t last_seq; /* of an upload */

    pthread_mutex_t lock; /* of all below, and of the host rules in the terms */
    ngas_terms *terms;
    pq *queue;
    access_names names;
    uint8_t passwords[SERVER_PASSWORDS][PASSWORD_PROOF_SIZE]; /* of those that were right */
    size_t caller_count;
    struct ngas_caller {
        counter_row *row;
        int64_t seen;
    } callers[COUNTERS_ROWS + 1];
} ngas_server;

typedef struct ngas_listener {
    ngas_server *server;
    const config_line *line;
    struct MHD_Daemon *daemon;
} ngas_listener;

ngas_server *server_new(worker *self);
void server_free(ngas_server *server);

/* Takes a copy of these settings. False if the files no longer say them. */
bool server_reload(ngas_server *server, const config *settings);

ngas_terms *server_take_terms(ngas_server *server);
void server_give_terms(ngas_server *server, ngas_terms *terms);

/* The row of a host that uploads or retrieves, with one more stream, which the caller takes off.
 * It is shown as up until server_tend() finds that the host has stayed away for a minute. */
counter_row *server_caller(ngas_server *server, row_kind kind, const peer_identity *who);
void server_tend(ngas_server *server);

/* Whether this STORE has yet to pass that sequence number. */
bool server_store_is_before(ngas_server *server, const config_line *store, uint64_t seq);

/* Whether the queue is the one whose id starts so, and has not evicted that sequence number. */
bool server_queue_has(ngas_server *server, uint64_t queue, uint64_t seq);

/* Sleeps for longer the longer it has been since `start`. False, at once, past `patience` or if
 * the server is to stop. */
bool server_pause(const ngas_server *server, int64_t start, int64_t patience);
