/* The calling end of a mirror's session: it keeps many requests on their way, and hands each its
 * replies. When a session breaks it calls again, and asks anew what is unanswered. */
#pragma once

#include "relay/client/client.h"
#include "relay/mirror/wire.h"

typedef struct channel channel;

typedef struct channel_hooks {
    /* Calls channel_ask(), or not. PQ_END: there is no more to ask. */
    pq_status (*ask)(void *context, pq_error *error);
    /* It may change the numbers in the request, for the case that it is asked anew. */
    pq_status (*reply)(void *context, mirror_request *request, const mirror_reply *reply,
                       pq_error *error);
    /* The answer under way, if any, will begin again. May be NULL. */
    void (*broken)(void *context);
    void *context;
} channel_hooks;

/* All is borrowed. The files asked about are those that both selections have; only the second's
 * times count. It calls at the first run. */
channel *channel_new(const client_target *peer, const char *feeds, const char *pattern,
                     const fetch_selection *also);
void channel_free(channel *link);

/* Copies the request. For the hooks. */
void channel_ask(channel *link, const mirror_request *request);

/* Until all has been asked and answered. A hook's failure ends it, and is returned. */
pq_status channel_run(channel *link, const channel_hooks *hooks, pq_error *error);

/* Ends the session, if there is one. The next run calls again. */
void channel_hang_up(channel *link);
