/* Takes products from an LDM, once FEEDME, NOTIFYME or HIYA has been agreed, and hands them to a
 * sink. It gives each its digest and checksum, and marks its origin as LDM does. */
#pragma once

#include "base/poll_set.h"
#include "base/timetable.h"
#include "relay/link/grant.h"
#include "relay/link/ldm/connection.h"
#include "relay/link/ldm/place.h"
#include "usw/session/session.h"
#include "usw/session/standby.h"

/* All of it is borrowed, and must outlive the receiver. */
typedef struct ldm_receiver_setup {
    ldm_connection *connection;
    usw_sink *sink;
    const char *sender;        /* its name, for origins and gaps */
    const char *feeds;         /* for gaps; may be NULL */
    const selector *selection; /* anything else is dropped; NULL: no limit */
    const grant *accepted;     /* likewise */
    const char *spool;         /* a path beside which large products are put together */
    uint64_t *spilled;         /* as in ldm_intake_setup */
    uint64_t size_max;         /* a larger product is a gap; 0: no limit */
    int64_t timeout;           /* of silence */
    const timetable *rate;     /* at which to read; may be NULL */
    /* Of a subscription: where it was asked to start. NULL for a push, which cannot be resumed:
     * its NULLPROC is answered only when all before it is on disk. */
    const ldm_place *start;
    ldm_witness *witness; /* may be NULL */
    bool notices;         /* NOTIFICATION goes to sink->notice() */
    usw_standby *standby; /* may be NULL. It counts; while it is on, rivals are waited for */
} ldm_receiver_setup;

typedef struct ldm_figures {
    usw_figures link;
    ldm_place place; /* as far as the sink has been told */
    bool caught_up;  /* the sender has said that it has no more, and has sent nothing since */
    bool needed;     /* while standing by, it has had to bring a product */
} ldm_figures;

typedef struct ldm_receiver ldm_receiver;

ldm_receiver *ldm_receiver_new(const ldm_receiver_setup *setup);
void ldm_receiver_free(ldm_receiver *self); /* accepts NULL */

/* Does a bounded amount of work, and stops on catching up. Any result but PQ_OK is the end: PQ_END
 * if the sender closed between products, PQ_NOT_FOUND or PQ_INVALID if it failed, and otherwise the
 * sink's. */
pq_status ldm_receiver_step(ldm_receiver *self, int64_t now, pq_error *error);

/* It is quicker if also stepped when a sync ends, and when room is made while it waits for that. */
void ldm_receiver_poll_on(const ldm_receiver *self, poll_set *polled);
bool ldm_receiver_is_waiting(const ldm_receiver *self);

/* Adds a gap for what may have been lost since that place. False: not now; try after a step. */
bool ldm_receiver_doubt(ldm_receiver *self, const ldm_place *since);

const ldm_figures *ldm_receiver_figures(const ldm_receiver *self);
