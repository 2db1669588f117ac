/* The board: a table of counters in a mapped file beside the queue. Each worker and each link
 * writes its own row, without locks; `status` and the HTTP worker read them all. The supervisor
 * makes it anew at each start, so its layout is no promise. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* X(name, kind, help). These lists drive the rows, the JSON and the metrics. */
#define BOARD_SHARED_COUNTS(X)                                                                     \
    X(products, COUNTER, "Products carried or handled")                                            \
    X(bytes, COUNTER, "Bytes of content carried or handled")                                       \
    X(duplicates, COUNTER, "Products that were already known")                                     \
    X(gaps, COUNTER, "Gaps met")                                                                   \
    X(lost, COUNTER, "Products that the gaps may have covered")                                    \
    X(failures, COUNTER, "Sessions, files or actions that failed")

#define BOARD_WORKER_COUNTS(X)                                                                     \
    X(restarts, COUNTER, "Times that the worker was started again")                                \
    X(turned_away, COUNTER, "Connections and sessions refused at a limit")                         \
    X(rejected, GAUGE, "Files under the archive's .rejected folder")                               \
    X(files_refused, GAUGE, "Watched files that cannot go until a person acts")                    \
    X(files_overdue, GAUGE, "Watched files that are open but idle, or never come to rest")         \
    X(backlog, GAUGE, "Products or files waiting for the worker")

#define BOARD_LINK_COUNTS(X)                                                                       \
    X(wire_bytes, COUNTER, "Bytes of messages on the link")                                        \
    X(lag_products, GAUGE, "Products in the sender's queue that the link has yet to pass")         \
    X(lag_bytes, GAUGE, "Bytes in the sender's queue that the link has yet to pass")               \
    X(streams, GAUGE, "TCP connections in the session")

#define BOARD_FIGURES(X)                                                                           \
    BOARD_SHARED_COUNTS(X)                                                                         \
    BOARD_WORKER_COUNTS(X)                                                                         \
    BOARD_LINK_COUNTS(X)                                                                           \
    X(lag_us, GAUGE, "Age of the oldest product that the link has yet to pass")                    \
    X(turned_away_at, GAUGE, "When the last was refused; last_error names the limit")              \
    X(busy_since, GAUGE, "When a watcher last got on, by clock_steady(); 0 while it is idle")      \
    X(rtt_us, GAUGE, "Round-trip time")

typedef enum board_kind { BOARD_WORKER = 1, BOARD_LINK_IN, BOARD_LINK_OUT } board_kind;

/* For a worker: up, blocked (it waits for a fault to clear, such as a full disk), or down. */
typedef enum board_state { BOARD_DOWN, BOARD_UP, BOARD_STANDBY, BOARD_BLOCKED } board_state;

enum { BOARD_ROWS = 1024, BOARD_NOTES = 64, BOARD_NOTE_SIZE = 4096 };
enum { BOARD_NAME_SIZE = 256, BOARD_PEER_SIZE = 288, BOARD_ERROR_SIZE = 512 };

/* How often the supervisor calls board_sample(). */
#define BOARD_SAMPLE_EVERY (2 * SECOND)

typedef struct board board;

typedef struct board_mark {
    _Atomic int64_t time;
    _Atomic uint64_t products, bytes, wire_bytes;
} board_mark;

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
    _Atomic unsigned edits;  /* odd while the texts change */
    _Atomic unsigned deaths; /* of a worker, in quick succession */
    _Atomic int64_t died;
    _Atomic int dead_pid;
    unsigned owner;        /* of a link: its worker's row, from 1 */
    _Atomic unsigned note; /* from 1 */
    board_mark marks[2];
    char name[BOARD_NAME_SIZE], peer[BOARD_PEER_SIZE], last_error[BOARD_ERROR_SIZE];
    char awaited[BOARD_ERROR_SIZE];
} board_row;

/* For the supervisor, before it forks. PQ_BUSY: a relay is running on this queue. It first waits
 * for a killed relay and its workers to be gone. The relay counts as running until the calling
 * process dies or closes the board. */
pq_status board_create(const char *queue_path, board **made, pq_error *error);
void board_close(board *table);

/* For the supervisor. If the board's file has been deleted or replaced, the workers still write
 * the old one, so this puts a copy of it under the name. PQ_END: there is no need. */
pq_status board_restore(board *table, pq_error *error);

/* The row with this kind, name and peer (NULL for a worker), made if need be, so that counters go
 * on across restarts and reconnections. A link's name is the subscriber's or sender's own, and
 * each worker's links are its own.
 * `configured`: it stands for a worker or a REQUEST or SEND line, so being down is a fault; other
 * rows are reused once they are down and the table is full. Never NULL: with a NULL or full table
 * the row is one that nobody reads. A link's row is retired with its worker. */
board_row *board_claim(board *table, board_kind kind, const char *name, const char *peer,
                       bool configured);

/* For the supervisor. A worker died: its rows go down. Its line is gone: they are removed. */
void board_worker_died(board *table, int pid);
void board_worker_retired(board *table, board_row *worker);

/* Removes a link that is not expected back. */
void board_drop(board_row *row);

/* For the supervisor: notes the counters, from which readers work out rates. */
void board_sample(board *table);

void board_set_state(board_row *row, board_state state);

/* Sets last_error, which should give cause and remedy. It does not log. */
void board_set_error(board_row *row, const char *format, ...) PRINTF_LIKE(2, 3);
void board_clear_error(board_row *row);

/* Names the unfinished file that a watcher has waited for longest; "" if there is none. */
void board_set_awaited(board_row *row, const char *text);

/* Publishes a longer text with a worker's row: a PROBE's last result. False if there is no room. */
bool board_set_note(board *table, board_row *row, const char *text);

/* For any process but the supervisor, which would lose its lock. PQ_NOT_FOUND: no relay is running
 * on this queue. The board can only be read. */
pq_status board_open(const char *queue_path, board **opened, pq_error *error);

int board_supervisor(const board *table);
int64_t board_started(const board *table);

/* A row as it stood. */
typedef struct board_entry {
#define X(name, kind, help) uint64_t name;
    BOARD_FIGURES(X)
#undef X
    unsigned number, owner; /* of the row, from 1; and of a link's worker */
    int pid;
    board_kind kind;
    board_state state;
    bool held, configured;
    bool alive, failing; /* of a worker: it has a process; it keeps dying */
    int64_t state_since, error_time;
    double products_per_second, bytes_per_second, wire_bytes_per_second; /* lately */
    char name[BOARD_NAME_SIZE], peer[BOARD_PEER_SIZE], last_error[BOARD_ERROR_SIZE];
    char awaited[BOARD_ERROR_SIZE];
} board_entry;

/* The caller frees the entries. */
board_entry *board_read(const board *table, size_t *count);

/* False if the row has none. */
bool board_read_note(const board *table, const board_entry *entry, char note[BOARD_NOTE_SIZE]);
