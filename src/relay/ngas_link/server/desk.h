/* Connections to the index and the catalogues, which a thread borrows for a moment. */
#pragma once

#include "relay/ngas_link/server/server.h"
#include "relay/records/catalogue.h"
#include "relay/records/ngas_index.h"

typedef struct desk {
    ngas_server *server;
    database *index;
    bool is_writing;
    pq_error failure;
    size_t count;
    struct desk_catalogue {
        char *directory;
        catalogue *rows;
        bool is_in_use;
    } * catalogues;
} desk;

pq_status desk_take(ngas_server *server, const config *settings, desk **taken, pq_error *error);

/* Syncs what was written, and reports any failure since it was taken. */
pq_status desk_give(desk *at, pq_error *error);

void desk_close(desk *at); /* accepts NULL */

/* NULL if the STORE has none yet, or it fails. */
catalogue *desk_catalogue(desk *at, const config_line *store);

/* The index, which no other thread then changes until desk_give(). */
database *desk_write(desk *at);
