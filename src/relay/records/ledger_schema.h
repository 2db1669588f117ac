/* What the ledger's own files share. ledger.c has the file and its facts; ledger_rows.c the rows.
 */
#pragma once

#include "relay/records/ledger.h"

struct ledger {
    database *file;
    const config_confirm *rule;
    ledger_counts counts;
    bool in_memory;
    /* While removals are noted only in memory, an empty file says so. If it is found at the start,
     * every identity that was given until then has ended. */
    char *unsure_path;
    bool unsure;
    int64_t ended_through;
};

/* counts_of() says the same. */
#define UNSAFE "safe = 0 AND gone = 0 AND version > 0 AND state BETWEEN 2 AND 4"
#define ASKED_ABOUT UNSAFE " AND state > 2"
#define STUCK "stuck AND " UNSAFE
#define REMOVABLE "state = 3 AND safe"

/* The first are in the order of ledger_order. */
#define FIRST(index, which, order)                                                                 \
    "SELECT * FROM files INDEXED BY " index " WHERE " which " ORDER BY " order " LIMIT 1"
#define LEDGER_QUERIES(X)                                                                          \
    X(NEXT_QUEUED, FIRST("queued", "state = 2", "seq"))                                            \
    X(NEXT_REMOVABLE, FIRST("removable", REMOVABLE, "time"))                                       \
    X(NEXT_ASKED, FIRST("asked", ASKED_ABOUT, "ask"))                                              \
    X(OLDEST_UNSAFE, FIRST("unsafe", UNSAFE, "since"))                                             \
    X(OLDEST_STUCK, FIRST("stuck", STUCK, "since"))                                                \
    X(GET, "SELECT * FROM files WHERE path = ?")                                                   \
    X(PUT,                                                                                         \
      "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)") \
    X(FORGET, "DELETE FROM files WHERE path = ?")                                                  \
    X(AFTER, "SELECT * FROM files WHERE path > ? ORDER BY path LIMIT 1")                           \
    X(SKIM, "SELECT * FROM files WHERE path > ?1 AND (identity OR path >= (SELECT path FROM files" \
            " WHERE path > ?1 ORDER BY path LIMIT 1 OFFSET 256)) ORDER BY path LIMIT 1")           \
    X(COUNT, "SELECT (SELECT count(*) FROM files INDEXED BY unsafe WHERE " UNSAFE "),"             \
             " (SELECT count(*) FROM files INDEXED BY stuck WHERE " STUCK ")")                     \
    X(ASK_ALL, "UPDATE files INDEXED BY asked SET ask = 0 WHERE ask > 0 AND " ASKED_ABOUT)         \
    X(END_IDENTITIES, "UPDATE files SET identity = 0 WHERE time <= ? AND " REMOVABLE)              \
    X(END_BELOW, "UPDATE files SET identity = 0 WHERE path >= ?2 AND path < ?3")                   \
    X(TAKE_BACK, "UPDATE files SET state = 1 WHERE state = 2 AND seq > ?")                         \
    X(FORGET_RUNS, "UPDATE files SET cut = 0, first_seq = 0, durable = 0 WHERE cut AND state < 3") \
    X(OUTDATE, "UPDATE files SET state = 5 WHERE path = ?1 OR (path >= ?2 AND path < ?3)")         \
    X(OUTDATE_ALL, "UPDATE files SET state = 5")                                                   \
    X(FACT, "SELECT value FROM facts WHERE name = ?")                                              \
    X(SET_FACT, "REPLACE INTO facts VALUES (?, ?)")                                                \
    X(ASK, "REPLACE INTO resends VALUES (?)")                                                      \
    X(ASKED, "SELECT path FROM resends LIMIT 1")                                                   \
    X(ANSWER, "DELETE FROM resends WHERE path = ?")

typedef enum ledger_query { LEDGER_QUERIES(QUERY_NAME) } ledger_query;

/* After a change to many rows at once. */
void ledger_recount(ledger *records);
