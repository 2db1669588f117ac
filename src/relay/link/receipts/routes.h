/* Where a relay's config sends products for safe keeping: its STOREs and its held links. It is a
 * copy, which outlasts reloads, for one thread to use. */
#pragma once

#include "relay/config/config.h"
#include "relay/s3/bucket.h"

typedef struct route {
    config_kind kind; /* CONFIG_STORE, CONFIG_SEND, or CONFIG_ALLOW for a name in hold-for= */
    char *cursor;
    char *name; /* a STORE's directory, a SEND's host:port, or the subscriber's */
    selector *selection;
    char *layout, *catalogue; /* a STORE's; the latter is a path */
    bucket *remote;           /* a STORE's, unless it has a folder */
} route;

typedef struct routes {
    char *relay, *queue;
    route *all;
    size_t count;
    bool sends_to_ldm, sends_to_ngas; /* by a held SEND; neither has receipts */
    bool removes;                     /* a WATCH line has remove= */
} routes;

routes *routes_new(const config *settings);
void routes_free(routes *table); /* accepts NULL */

/* Its cursor, among those of pq_cursor_list(); NULL if it has none yet. */
const pq_cursor_state *route_cursor(const route *way, const pq_cursor_state *cursors, size_t count);
