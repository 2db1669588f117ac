/* A connection to an LDM listener. It makes calls until one is agreed that starts a feed or a push.
 */
#pragma once

#include "relay/ldm_link/serve/terms.h"
#include "relay/link/ldm/receiver.h"
#include "relay/link/ldm/sender.h"
#include "relay/link/link_counters.h"
#include "relay/link/queue_events.h"
#include "relay/link/queue_sink.h"
#include "relay/link/queue_source.h"
#include "relay/worker/worker.h"

/* How long a guest may be silent, or leave us unanswered. It is what an LDM server allows. */
#define GUEST_PATIENCE (2 * MINUTE)

typedef struct guest {
    struct guest *next;
    ldm_connection connection;
    peer_identity who;
    uint32_t ldm_feed; /* its listener's */
    bool admitted;
    /* What it waits for: a time, and a stretch of the loop's descriptors. */
    int64_t due;
    nfds_t first_fd, end_fd;

    ldm_message call;
    ldm_class asked; /* before any RECLASS */
    bool reclassed;
    ldm_terms terms;
    char *title, *prefix, *feeds;
    link_counters report; /* no row until there is a feed or a push, nor for notices */

    uint32_t feed_id;
    bool one_off; /* a command, such as feedme, whose losses are not ours to report */
    char *relay;
    queue_source *from_queue;
    ldm_sender *sender;

    grant accepted;
    queue_sink into_queue;
    ldm_receiver *receiver;
} guest;

/* The serving worker's state. */
typedef struct ldm_host {
    worker *self;
    guest *guests; /* the newest first */
    access_names names;
    usw_pacer *rates; /* by line of the config */
    uint32_t last_feed_id;
    uint64_t spilled; /* for the receivers */
} ldm_host;

/* Takes over `fd`. */
guest *guest_new(int fd, const net_address *address, uint32_t ldm_feed);
void guest_free(guest *one);

/* Any result but PQ_OK is its end; PQ_END is an ordinary one. */
pq_status guest_step(ldm_host *host, guest *one, int64_t now, pq_error *error);
void guest_poll_on(guest *one, poll_set *polled);

/* Logs why it ended, and gives up its row. */
void guest_leave(guest *one, pq_status status, const pq_error *error);

/* After a reload. PQ_END: its terms are not as they were. */
pq_status guest_review(ldm_host *host, guest *one, pq_error *error);

static inline const char *guest_name(const guest *one)
{
    return *one->who.name ? one->who.name : one->who.address.text;
}

static inline usw_pacer *host_rate(const ldm_host *host, const config_line *allow)
{
    return &host->rates[allow - host->self->config->lines];
}
