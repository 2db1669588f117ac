/* Waiting for the queue in poll(), beside sockets: a thread turns its futex into a descriptor. */
#pragma once

#include <pqrelay/pq.h>

typedef enum pq_bell_kind {
    PQ_BELL_PRODUCTS, /* something was inserted, or a reader is asked to act */
    PQ_BELL_ROOM,     /* a hold moved, or space was given back */
} pq_bell_kind;

typedef struct pq_bell pq_bell;

pq_status pq_bell_open(pq *queue, pq_bell_kind kind, pq_bell **opened, pq_error *error);
void pq_bell_close(pq_bell *bell);

int pq_bell_fd(const pq_bell *bell);

/* Silences the descriptor, and has it become readable at the next event. Arm, then look at the
 * queue, then poll. Arming again before it has rung costs nothing. */
void pq_bell_arm(pq_bell *bell);
