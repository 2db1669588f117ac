/* What a link's loop hears from the queue. */
#pragma once

#include "base/poll_set.h"
#include "pq/events.h"

typedef struct queue_events {
    /* What has happened. The owner clears these as it acts on them. */
    bool products, room, synced;
    /* The rest belongs to the functions below. */
    pq *queue;
    pq_events *waiters[2];
    int sync_fd;
    bool sync_ended;
} queue_events;

/* Close *events whatever the result. */
pq_status queue_events_open(queue_events *events, pq *queue, pq_error *error);
void queue_events_close(queue_events *events);

/* Call it after each wait, and before looking at the queue. It fails if a sync did. */
pq_status queue_events_gather(queue_events *events, pq_error *error);

/* Syncs are always watched for. */
void queue_events_poll_on(queue_events *events, bool products, bool room, poll_set *polled);
