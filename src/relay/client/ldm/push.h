/* Pushing to an LDM: HIYA, and then a sender. These block, and fail, as those of dial.h do. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/ldm/sender.h"
#include "relay/link/queue_events.h"
#include "relay/link/queue_source.h"

typedef struct ldm_push {
    selector *accepted; /* what its ACCEPT lines take of the offer */
    ldm_sender *sender; /* once attached */
    /* The rest belongs to the functions below. */
    link_dial *dial;
    ldm_connection connection;
    uint32_t max_hereis;
    usw_pacer pacer;
} ldm_push;

/* Connects, and offers these of LDM's feeds. Close *push whatever the result. */
pq_status ldm_push_open(ldm_push *push, link_dial *dial, uint32_t feeds, pq_error *error);
void ldm_push_close(ldm_push *push);

/* The arguments are as in ldm_sender_setup and ldm_screen. The source must outlive the push. */
void ldm_push_attach(ldm_push *push, usw_source *source, ldm_drops drops, uint32_t ldm_feed,
                     ldm_snag *snag);

/* As dial_step() and dial_wait(). */
pq_status ldm_push_step(ldm_push *push, pq_error *error);
pq_status ldm_push_wait(ldm_push *push, poll_set *also, pq_error *error);

/* A wait and a step, for a source that is a queue. */
pq_status ldm_push_follow(ldm_push *push, queue_source *from, queue_events *events,
                          pq_error *error);
