/* What a WATCH line has sent: a SQLite file beside the queue, with a row for each file. Its schema,
 * in doc/records.md, is a compatibility promise. A kill loses nothing that was committed. A power
 * cut may lose the last commits, which only sends files again, as duplicates.
 *
 * A failure is remembered: later calls do nothing, and ledger_commit() reports it. */
#pragma once

#include "product/file_state.h"
#include "product/position.h"
#include "relay/records/confirmation.h"
#include "relay/records/database.h"

/* The numbers are stored. */
typedef enum ledger_state {
    LEDGER_INTENDED = 1,  /* to be inserted with this version; it may have been already */
    LEDGER_QUEUED = 2,    /* inserted as `seq`; some hold has yet to pass it */
    LEDGER_DELIVERED = 3, /* acknowledged at `time`, and lost by no hold */
    LEDGER_DONE = 4,      /* not to be sent again, but with no proof of delivery */
    LEDGER_OUTDATED = 5,  /* whatever is at this path is a new version */
} ledger_state;

/* Of the files that were queued and are still here. */
typedef struct ledger_counts {
    int64_t unsafe, stuck;
} ledger_counts;

/* Of a file that is cut; else zeros. */
typedef struct ledger_run {
    uint64_t cut;       /* the size of its segments */
    uint64_t first_seq; /* the lowest that any of them has */
    uint64_t offset;    /* those up to here are durable in the queue */
} ledger_run;

typedef struct ledger_row {
    char path[PQ_ID_MAX + 1];
    file_state seen;
    int64_t version;
    uint64_t checksum; /* XXH3 of the content; 0 if it was not read */
    ledger_state state;
    uint64_t seq;
    int64_t time;
    int64_t gone; /* when the file was first missed; 0 if it was not */
    /* Tells this file from others that have had its name. It ends when the file goes; 0 if none. */
    uint64_t identity;
    int64_t since; /* when this version was taken */
    int64_t ask;   /* when to ask about it next */
    bool safe;     /* set by ledger_put() */
    bool stuck;    /* it stays unconfirmed until a person acts */
    bool hashed;   /* the next two are known */
    uint8_t signature[PQ_SIGNATURE_SIZE], digest[PQ_DIGEST_MAX];
    confirmations receipts;
    ledger_run run;
    ledger_counts counted; /* its part in them when it was read; keep it when you change the row */
} ledger_row;

typedef struct ledger ledger;

/* The caller frees the path. It follows from the line's directory and feed. */
char *ledger_path(const config *settings, const config_line *line);

/* `rule` says which files are safe, and must outlive it. */
pq_status ledger_open(const char *path, database_mode mode, const config_confirm *rule,
                      ledger **opened, pq_error *error);
void ledger_close(ledger *records);

/* All calls but ledger_peek() and those that give a first row begin a transaction, which keeps
 * other writers waiting until this ends it. */
pq_status ledger_commit(ledger *records, pq_error *error);

/* Commits, even if it is DATABASE_IN_MEMORY. */
pq_status ledger_flush(ledger *records, pq_error *error);

/* Commits so that a power cut loses nothing, unless it is DATABASE_IN_MEMORY. */
void ledger_sync(ledger *records);

/* Whether it is DATABASE_IN_MEMORY, and has as much there as it should. */
bool ledger_is_at_limit(const ledger *records);

/* Makes this the queue that sequence numbers refer to, and takes back to LEDGER_INTENDED whatever
 * it may not have: what was not yet durable, or all that is LEDGER_QUEUED if this is another queue
 * or an older copy, where runs begin again too. Returns how many rows that was. */
uint64_t ledger_attach(ledger *records, const pq_position *newest);

/* Makes a question due about each unconfirmed file. */
void ledger_ask_all(ledger *records);

/* Only for the process that has attached. */
ledger_counts ledger_count(const ledger *records);

/* Put these around the removal of files that were delivered up to this time, and of their rows. If
 * a crash comes between, their identities end, so that no new file can pass for a later version of
 * one. False: that cannot be made sure of, so remove nothing. */
bool ledger_begin_removing(ledger *records, int64_t through);
void ledger_end_removing(ledger *records);

/* The queue has synced all up to this number. */
void ledger_set_durable(ledger *records, uint64_t seq);

/* When the line first ran, when the tree was last read to its end, and when the rows were last
 * pruned; 0 if never. And the mark up to which the receipt store has been read. */
typedef enum ledger_event {
    LEDGER_BEGAN,
    LEDGER_SCANNED,
    LEDGER_PRUNED,
    LEDGER_RECEIPTS_READ
} ledger_event;
int64_t ledger_when(ledger *records, ledger_event event);
void ledger_set_when(ledger *records, ledger_event event, int64_t time);

bool ledger_get(ledger *records, const char *path, ledger_row *row);
bool ledger_peek(ledger *records, const char *path, ledger_row *row);
void ledger_put(ledger *records, ledger_row *row);
void ledger_forget(ledger *records, const ledger_row *row);

/* Of all that were below this folder. */
void ledger_end_identities(ledger *records, const char *folder);

/* Takes the checksum, digest and signature of what was sent. */
void ledger_row_set_hashes(ledger_row *row, const pq_info *info);

/* Whether it was delivered so long ago, or by release 1, that it is no longer on its way. */
bool ledger_row_is_overdue(const ledger_row *row);

/* Whether it tells of a version that went into the queue, even if the file was then removed. */
bool ledger_row_was_sent(const ledger_row *row);

/* Whether the row says that a file with this state needs no sending. */
bool ledger_row_covers(const ledger_row *row, const file_state *now);

typedef enum ledger_order {
    LEDGER_NEXT_QUEUED,    /* by seq */
    LEDGER_NEXT_REMOVABLE, /* delivered and safe, by time */
    LEDGER_NEXT_ASKED,
    LEDGER_OLDEST_UNSAFE,
    LEDGER_OLDEST_STUCK,
} ledger_order;

bool ledger_first(ledger *records, ledger_order order, ledger_row *row);
bool ledger_first_after(ledger *records, const char *path, ledger_row *row);
/* The same, but it passes over rows with no identity, some hundreds at a time. */
bool ledger_skim_after(ledger *records, const char *path, ledger_row *row);

/* Asks that a file, or all below a folder ("": the top), be sent again. */
void ledger_ask_resend(ledger *records, const char *path);

/* Takes one such request, and makes the rows that it covers LEDGER_OUTDATED. */
bool ledger_take_resend(ledger *records, char path[PQ_ID_MAX + 1]);
