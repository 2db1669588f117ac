/* The board: a table of counters in a mapped file beside the queue. Each worker and each link
 * writes its own row, without locks; `status` and the HTTP worker read them all. The supervisor
 * makes it anew at each start, so its layout is no promise. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

/* X(name, kind, help). One list for status, JSON and metrics. */
#define BOARD_FIGURES(X)                                                                           \
    X(products, COUNTER, "Products carried or handled")                                            \
    X(bytes, COUNTER, "Bytes of content carried or handled")                                       \
    X(wire_bytes, COUNTER, "Bytes of messages on the link")                                        \
    X(duplicates, COUNTER, "Products that were already known")                                     \
    X(gaps, COUNTER, "Gaps met")                                                                   \
    X(lost, COUNTER, "Products that the gaps may have covered")                                    \
    X(failures, COUNTER, "Sessions, files or actions that failed")                                 \
    X(restarts, COUNTER, "Times that the worker was started again")                                \
    X(backlog, GAUGE, "Products or files waiting for the worker")                                  \
    X(lag_products, GAUGE, "Products in the sender's queue that the link has yet to pass")         \
    X(lag_bytes, GAUGE, "Bytes in the sender's queue that the link has yet to pass")               \
    X(lag_us, GAUGE, "Age of the oldest product that the link has yet to pass")                    \
    X(streams, GAUGE, "TCP connections in the session")                                            \
    X(rtt_us, GAUGE, "Round-trip time")

typedef enum board_kind { BOARD_WORKER = 1, BOARD_LINK_IN, BOARD_LINK_OUT } board_kind;

/* For a worker: up, blocked (it waits for a fault to clear, such as a full disk), or down. */
typedef enum board_state { BOARD_DOWN, BOARD_UP, BOARD_STANDBY, BOARD_BLOCKED } board_state;

typedef struct board board;

typedef struct board_row {
#define X(name, kind, help) _Atomic uint64_t name;
    BOARD_FIGURES(X)
#undef X
    _Atomic int pid;
    _Atomic bool held;
    /* The rest belongs to the functions below. */
    _Atomic int kind, state;
    _Atomic int64_t state_since, error_time;
    _Atomic bool configured;
    char name[256], peer[288], last_error[512];
} board_row;

/* For the supervisor, before it forks. PQ_BUSY: a relay is running on this queue. */
pq_status board_create(const char *queue_path, board **made, pq_error *error);
void board_close(board *table);

/* The row with this kind, name and peer (NULL for a worker), made if need be, so that counters go
 * on across restarts and reconnections. A link's name is the subscriber's or sender's own.
 * `configured`: it stands for a worker or a REQUEST or SEND line, so being down is a fault; other
 * rows are reused once they are down and the table is full. Never NULL: with a NULL or full table
 * the row is one that nobody reads. A link's row is retired with the worker whose pid it has. */
board_row *board_claim(board *table, board_kind kind, const char *name, const char *peer,
                       bool configured);

/* For the supervisor. A worker died: its rows go down. Its line is gone: they are removed. */
void board_worker_died(board *table, int pid);
void board_worker_retired(board *table, board_row *worker);

void board_set_state(board_row *row, board_state state);

/* Sets last_error, which should give cause and remedy. It does not log. */
void board_set_error(board_row *row, const char *format, ...) PRINTF_LIKE(2, 3);
void board_clear_error(board_row *row);
