/* Waiting for the queue in poll(), beside sockets: a thread turns its futex into a descriptor. */
#pragma once

#include <pqrelay/pq.h>

typedef enum pq_event_kind {
    PQ_EVENT_PRODUCTS, /* something was inserted, or a reader is asked to act */
    PQ_EVENT_ROOM,     /* a hold moved, or space was given back */
    PQ_EVENT_RECEIPTS, /* the receipt store beside the queue has news */
} pq_event_kind;

typedef struct pq_events pq_events;

pq_status pq_events_open(pq *queue, pq_event_kind kind, pq_events **opened, pq_error *error);
void pq_events_close(pq_events *waiter);

int pq_events_fd(const pq_events *waiter);

/* Silences the descriptor, and has it become readable at the next event. Arm, then look at the
 * queue, then poll. Arming again before it has rung costs nothing. */
void pq_events_arm(pq_events *waiter);

/* For an event that happens outside the queue. Any thread may call it. */
void pq_events_signal(const pq *queue, pq_event_kind kind);
