/* The counters: a table in a mapped file beside the queue. Each worker and each link
 * writes its own row, without locks; `status` and the HTTP worker read them all. The supervisor
 * makes it anew at each start, so its layout is no promise. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* X(name, kind, help). These lists drive the rows, the JSON and the metrics. */
#define ROW_SHARED_COUNTS(X)                                                                       \
    X(products, COUNTER, "Products carried or handled")                                            \
    X(bytes, COUNTER, "Bytes of content carried or handled")                                       \
    X(duplicates, COUNTER, "Products that were already known")                                     \
    X(gaps, COUNTER, "Gaps met")                                                                   \
    X(lost, COUNTER, "Products that the gaps may have covered")                                    \
    X(failures, COUNTER, "Sessions, files or actions that failed")

#define ROW_WORKER_COUNTS(X)                                                                       \
    X(restarts, COUNTER, "Times that the worker was started again")                                \
    X(turned_away, COUNTER, "Connections and sessions refused at a limit")                         \
    X(stale, COUNTER, "Versions not filed, since a later one had been")                            \
    X(rejected, GAUGE, "Files under .rejected whose ids cannot be paths")                          \
    X(files_waiting, GAUGE, "Files under .rejected whose places cannot be written to")             \
    X(conflicts, GAUGE, "Files kept under .versions in the last week because of a conflict")       \
    X(catalogue_lost, GAUGE, "1 while a lost or damaged catalogue has not been rebuilt")           \
    X(sets_incomplete, GAUGE, "Markers kept aside since members of their sets are missing")        \
    X(commands_owed, GAUGE, "Commands of on-file= and on-set= that have yet to exit 0")            \
    X(command_failing, GAUGE, "1 while the first of those keeps failing")                          \
    X(files_missing, GAUGE, "Files that an audit did not find in the archive")                     \
    X(files_damaged, GAUGE, "Files in the archive that differ from what was filed")                \
    X(files_unreadable, GAUGE, "Files in the archive that the last audit could not read")          \
    X(mended, COUNTER, "Missing or damaged files that a mirror has made good")                     \
    X(runs, GAUGE, "Large files of which only a part has come")                                    \
    X(runs_incomplete, GAUGE, "Of those, the ones that have a hole or are idle")                   \
    X(run_bytes, GAUGE, "Bytes that have come of unfinished large files")                          \
    X(files_refused, GAUGE, "Watched files that cannot go until a person acts")                    \
    X(files_overdue, GAUGE, "Watched files that are open but idle, or never come to rest")         \
    X(unsafe, GAUGE, "Watched files that are not yet safe")                                        \
    X(unsafe_stuck, GAUGE, "Of those, what remove= or confirm= awaits until a person acts")        \
    X(backlog, GAUGE, "Products or files waiting for the worker")

#define ROW_LINK_COUNTS(X)                                                                         \
    X(wire_bytes, COUNTER, "Bytes of messages on the link")                                        \
    X(lag_products, GAUGE, "Products in the sender's queue that the link has yet to pass")         \
    X(lag_bytes, GAUGE, "Bytes in the sender's queue that the link has yet to pass")               \
    X(streams, GAUGE, "TCP connections in the session")

#define ROW_FIGURES(X)                                                                             \
    ROW_SHARED_COUNTS(X)                                                                           \
    ROW_WORKER_COUNTS(X)                                                                           \
    ROW_LINK_COUNTS(X)                                                                             \
    X(lag_us, GAUGE, "Age of the oldest product that the link has yet to pass")                    \
    X(turned_away_at, GAUGE, "When the last was refused; last_error names the limit")              \
    X(busy_since, GAUGE, "When a watcher last got on, by clock_steady(); 0 while it is idle")      \
    X(next_seq, GAUGE, "What an unheld subscriber is to be sent next; else 0")                     \
    X(unsafe_since, GAUGE, "When the oldest file that is not yet safe was queued")                 \
    X(part, GAUGE, "The K of a subscriber's part=K/N; else 0")                                     \
    X(parts, GAUGE, "Its N")                                                                       \
    X(part_request, GAUGE, "Equal for subscribers that ask for the same feeds and pattern")        \
    X(protocol, GAUGE, "Of a worker that has links: its link_protocol")                            \
    X(rtt_us, GAUGE, "Round-trip time")

#define ROW_TEXTS(X)                                                                               \
    X(name, ROW_NAME_SIZE)                                                                         \
    X(peer, ROW_PEER_SIZE)                                                                         \
    X(peer_name, ROW_NAME_SIZE)                                                                    \
    X(last_error, ROW_ERROR_SIZE)                                                                  \
    X(unsafe_oldest, ROW_NAME_SIZE)                                                                \
    X(stuck_reason, ROW_ERROR_SIZE)                                                                \
    X(awaited, ROW_ERROR_SIZE)                                                                     \
    X(short_set, ROW_ERROR_SIZE)                                                                   \
    X(failing_command, ROW_ERROR_SIZE)

typedef enum row_kind { ROW_WORKER = 1, ROW_LINK_IN, ROW_LINK_OUT } row_kind;

/* For a worker: up, blocked (it waits for a fault to clear, such as a full disk), or down. */
typedef enum row_state { ROW_DOWN, ROW_UP, ROW_STANDBY, ROW_BLOCKED } row_state;

enum { COUNTERS_ROWS = 1024, COUNTERS_NOTES = 64, COUNTERS_NOTE_SIZE = 4096 };
enum { ROW_NAME_SIZE = 256, ROW_PEER_SIZE = 288, ROW_ERROR_SIZE = 512 };

/* How often the supervisor calls counters_sample(). */
#define COUNTERS_SAMPLE_EVERY (2 * SECOND)

typedef struct counters counters;

typedef struct counter_sample {
    _Atomic int64_t time;
    _Atomic uint64_t products, bytes, wire_bytes;
} counter_sample;

enum { ROW_RUNS = 5 };

/* An unfinished large file. An unused entry has no bytes. */
typedef struct row_run {
    char id[ROW_NAME_SIZE];
    uint64_t bytes, total; /* the second is 0 while unknown */
    double bytes_per_second;
    bool has_hole, is_idle;
} row_run;

typedef struct counter_row {
#define X(name, kind, help) _Atomic uint64_t name;
    ROW_FIGURES(X)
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
    counter_sample samples[2];
#define X(name, size) char name[size];
    ROW_TEXTS(X)
#undef X
    row_run shown_runs[ROW_RUNS];
} counter_row;

/* For the supervisor, before it forks. PQ_BUSY: a relay is running on this queue. It first waits
 * for a killed relay and its workers to be gone. The relay counts as running until the calling
 * process dies or closes the counters. */
pq_status counters_create(const char *queue_path, counters **made, pq_error *error);
void counters_close(counters *table);

/* For the supervisor. If the counters' file has been deleted or replaced, the workers still write
 * the old one, so this puts a copy of it under the name. PQ_END: there is no need. */
pq_status counters_restore(counters *table, pq_error *error);

/* The row with this kind, name and peer (NULL for a worker), made if need be, so that counters go
 * on across restarts and reconnections. A link's name is the subscriber's or sender's own, and
 * each worker's links are its own.
 * `configured`: it stands for a worker or a REQUEST or SEND line, so being down is a fault; other
 * rows are reused once they are down and the table is full. Never NULL: with a NULL or full table
 * the row is one that nobody reads. A link's row is retired with its worker. */
counter_row *counters_claim(counters *table, row_kind kind, const char *name, const char *peer,
                            bool configured);

/* For the supervisor. A worker died: its rows go down. Its line is gone: they are removed. */
void counters_worker_died(counters *table, int pid);
void counters_worker_retired(counters *table, counter_row *worker);

/* Removes a link that is not expected back. */
void counters_drop(counter_row *row);

/* For the supervisor: notes the counters, from which readers work out rates. */
void counters_sample(counters *table);

void row_set_state(counter_row *row, row_state state);

/* Sets last_error, which should give cause and remedy. It does not log. */
void row_set_error(counter_row *row, const char *format, ...) PRINTF_LIKE(2, 3);
void row_clear_error(counter_row *row);

/* What the relay at the other end of a REQUEST or SEND calls itself. */
void row_set_peer_name(counter_row *row, const char *name);

/* Names the unfinished file that a watcher has waited for longest, or one that a STORE cannot
 * place; "" if there is none. */
void counters_set_awaited(counter_row *row, const char *text);

/* Say what a STORE's first incomplete set lacks, and how its command failed. */
void counters_set_short_set(counter_row *row, const char *text);
void counters_set_failing_command(counter_row *row, const char *text);

/* Names a watcher's oldest file that is not yet safe, and says why the oldest stuck one is. */
void counters_set_unsafe(counter_row *row, const char *oldest, const char *stuck_reason);

/* Names some of a worker's unfinished large files. */
void counters_set_runs(counter_row *row, const row_run runs[ROW_RUNS]);

/* Publishes a longer text with a worker's row: a PROBE's last result. False if there is no room. */
bool counters_set_note(counters *table, counter_row *row, const char *text);

/* For any process but the supervisor, which would lose its lock. PQ_NOT_FOUND: no relay is running
 * on this queue. The counters can only be read. */
pq_status counters_open(const char *queue_path, counters **opened, pq_error *error);

int counters_supervisor(const counters *table);
int64_t counters_started(const counters *table);

/* A row as it stood. */
typedef struct counter_entry {
#define X(name, kind, help) uint64_t name;
    ROW_FIGURES(X)
#undef X
    unsigned number, owner; /* of the row, from 1; and of a link's worker */
    int pid;
    row_kind kind;
    row_state state;
    bool held, configured;
    bool alive, failing; /* of a worker: it has a process; it keeps dying */
    int64_t state_since, error_time;
    double products_per_second, bytes_per_second, wire_bytes_per_second; /* lately */
#define X(name, size) char name[size];
    ROW_TEXTS(X)
#undef X
    row_run shown_runs[ROW_RUNS];
} counter_entry;

/* The caller frees the entries. */
counter_entry *counters_read(const counters *table, size_t *count);

/* False if the row has none. */
bool counters_read_note(const counters *table, const counter_entry *entry,
                        char note[COUNTERS_NOTE_SIZE]);
