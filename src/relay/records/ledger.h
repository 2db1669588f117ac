/* What a WATCH line has sent: a SQLite file beside the queue, with a row for each file. Its schema
 * is a compatibility promise. A kill loses nothing that was committed. A power cut may lose the
 * last commits, which only sends files again, as duplicates.
 *
 * A failure is remembered: later calls do nothing, and ledger_commit() reports it. */
#pragma once

#include "product/file_state.h"
#include "product/position.h"
#include "relay/config/config.h"

/* The numbers are stored. */
typedef enum ledger_state {
    LEDGER_INTENDED = 1,  /* to be inserted with this version; it may have been already */
    LEDGER_QUEUED = 2,    /* inserted as `seq`; some hold has yet to pass it */
    LEDGER_DELIVERED = 3, /* acknowledged at `time`, and lost by no hold */
    LEDGER_DONE = 4,      /* not to be sent again, but with no proof of delivery */
    LEDGER_OUTDATED = 5,  /* whatever is at this path is a new version */
} ledger_state;

typedef struct ledger_row {
    char path[PQ_ID_MAX + 1];
    file_state seen;
    int64_t version;
    uint64_t checksum; /* XXH3 of the content; 0 if it was not read */
    ledger_state state;
    uint64_t seq;
    int64_t time;
    int64_t gone; /* when the file was first missed; 0 if it was not */
} ledger_row;

typedef struct ledger ledger;

/* The caller frees the path. It follows from the line's directory and feed. */
char *ledger_path(const config *settings, const config_line *line);

typedef enum ledger_mode {
    LEDGER_EXISTING, /* PQ_NOT_FOUND if there is none */
    LEDGER_CREATE,
    /* For a full disk: changes stay in memory, and other processes wait, until ledger_flush(). A
     * kill loses them, as a power cut would. */
    LEDGER_IN_MEMORY,
} ledger_mode;

pq_status ledger_open(const char *path, ledger_mode mode, ledger **opened, pq_error *error);
void ledger_close(ledger *records);

/* Any other call begins a transaction, which keeps other processes waiting until this ends it. */
pq_status ledger_commit(ledger *records, pq_error *error);

/* Commits, even if it is LEDGER_IN_MEMORY. */
pq_status ledger_flush(ledger *records, pq_error *error);

/* Whether it is LEDGER_IN_MEMORY, and has as much there as it should. */
bool ledger_is_at_limit(const ledger *records);

/* Whether the disk, or our quota, has too little left for the ledger at this path. */
bool ledger_lacks_room(const char *path);

/* Makes this the queue that sequence numbers refer to, and takes back to LEDGER_INTENDED whatever
 * it may not have: what was not yet durable, or all that is LEDGER_QUEUED if this is another queue
 * or an older copy. Returns how many rows that was. */
uint64_t ledger_attach(ledger *records, const pq_position *newest);

/* The queue has synced all up to this number. */
void ledger_set_durable(ledger *records, uint64_t seq);

/* When the line first ran, when the tree was last read to its end, and when the rows were last
 * pruned; 0 if never. */
typedef enum ledger_event { LEDGER_BEGAN, LEDGER_SCANNED, LEDGER_PRUNED } ledger_event;
int64_t ledger_when(ledger *records, ledger_event event);
void ledger_set_when(ledger *records, ledger_event event, int64_t time);

bool ledger_get(ledger *records, const char *path, ledger_row *row);
void ledger_put(ledger *records, const ledger_row *row);
void ledger_forget(ledger *records, const char *path);

/* Whether the row says that a file with this state needs no sending. */
bool ledger_row_covers(const ledger_row *row, const file_state *now);

/* The first row that is LEDGER_QUEUED, by seq; that is LEDGER_DELIVERED, by time; or whose path
 * comes after `path`. */
bool ledger_first_queued(ledger *records, ledger_row *row);
bool ledger_first_delivered(ledger *records, ledger_row *row);
bool ledger_first_after(ledger *records, const char *path, ledger_row *row);

/* Asks that a file, or all below a folder ("": the top), be sent again. */
void ledger_ask_resend(ledger *records, const char *path);

/* Takes one such request, and makes the rows that it covers LEDGER_OUTDATED. */
bool ledger_take_resend(ledger *records, char path[PQ_ID_MAX + 1]);
