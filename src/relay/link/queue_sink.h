/* A queue as a receiver's sink. It takes products of any size, and acknowledges only what a sync
 * has put on disk. */
#pragma once

#include "pq/cursor.h"
#include "pq/sync.h"
#include "relay/link/cut/cut_arrival.h"
#include "relay/link/grant.h"
#include "relay/link/restorer.h"
#include "usw/session/session.h"

/* A file that was cut here. Once its run is on disk, the queue remembers it as if it had fitted. */
typedef struct cut_file {
    uint8_t signature[PQ_SIGNATURE_SIZE];
    pq_position after; /* not set until its parcel has been consumed */
} cut_file;

/* Zero it, set the first group (all borrowed), and open it. It lasts for one session. */
typedef struct queue_sink {
    usw_sink sink;

    pq *queue;
    pq_cursor *cursor;     /* inbound, open; may be NULL */
    const grant *accepted; /* anything else ends the session; NULL: no limit */
    const char *who;       /* for the gap log */
    const char *advice;    /* on how to avoid evictions at the sender */
    bool held;             /* the sender is waiting for acknowledgements */
    restorer *restoring;   /* may be NULL */

    /* The rest belongs to the functions below. */
    pq_draft *draft;
    cut_arrival *cutting; /* in place of the draft */
    bool cut_ended;       /* it is kept until the cursor has moved, in case of a kill */
    cut_file in_hand, unsynced[32];
    size_t unsynced_count;
    pq_position position;
    pq_ticket ticket;
    int64_t sync_started;
} queue_sink;

/* Fills in the receiver's part of a HELLO or WELCOME: position, partial product, credit. */
void queue_sink_open(queue_sink *self, usw_message *greeting);

/* A product under way stays with the cursor. */
void queue_sink_close(queue_sink *self);
