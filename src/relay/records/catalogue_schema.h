/* What the catalogue's own files share. catalogue.c has its rows; catalogue_search.c their
 * summaries; catalogue_notes.c and owed.c its other tables. */
#pragma once

#include "base/checksum.h"
#include "relay/records/catalogue.h"

#include <string.h>

struct catalogue {
    database *file;
    int64_t block; /* that of the last row put */
};

#define ROWS "SELECT key, path, description, mtime, filed, checked, state, shared FROM files "

#define CATALOGUE_QUERIES(X)                                                                       \
    X(LOCK, "SELECT 1")                                                                            \
    X(AT, ROWS "WHERE path = ?")                                                                   \
    X(WITH_ID, ROWS "WHERE id = ?")                                                                \
    X(WITH_PREFIX, ROWS "WHERE id >= ? AND id < ? ORDER BY id")                                    \
    X(FROM_ID, ROWS "WHERE id >= ? ORDER BY id")                                                   \
    X(VERSIONS, ROWS "WHERE id = ? AND file = ? AND (state = 1) = ? ORDER BY key")                 \
    X(BY_CHECK, ROWS "WHERE checked = ?1 AND key > ?2 UNION ALL " ROWS                             \
                     "WHERE checked > ?1 ORDER BY checked, key")                                   \
    X(IN_STATE,                                                                                    \
      ROWS "INDEXED BY by_state WHERE state != 0 AND state = ? AND key > ? ORDER BY key")          \
    X(SEARCH, ROWS "WHERE key BETWEEN ? AND ? AND"                                                 \
                   " instr(CAST(lower(id) AS BLOB), CAST(lower(?) AS BLOB)) ORDER BY key DESC")    \
    X(KEY_BELOW, "SELECT max(key) FROM files WHERE key < ?")                                       \
    X(COUNT, "SELECT count(*) FROM files WHERE state != 0 AND state = ? AND filed >= ?")           \
    X(TALLY, "SELECT count FROM tallies WHERE state = ?")                                          \
    X(PUT, "INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")                 \
    X(VACATE, "DELETE FROM files WHERE path = ?")                                                  \
    X(IDS, "SELECT id FROM files WHERE key >= ? AND key < ?")                                      \
    X(SUMMARIES, "SELECT block, bits FROM summaries WHERE block <= ? ORDER BY block DESC")         \
    X(LAST_SUMMARY, "SELECT block FROM summaries ORDER BY block DESC LIMIT 1")                     \
    X(PUT_SUMMARY, "REPLACE INTO summaries VALUES (?, ?)")                                         \
    X(PRUNE_SUMMARIES,                                                                             \
      "DELETE FROM summaries WHERE NOT EXISTS"                                                     \
      " (SELECT 1 FROM files WHERE key >= block * ?1 AND key < (block + 1) * ?1)")                 \
    X(UPDATE, "UPDATE files SET state = ?2, checked = ?3 WHERE key = ?1")                          \
    X(NOTE_CHECK, "UPDATE files SET checked = ?2 WHERE key = ?1")                                  \
    X(REMOVE, "DELETE FROM files WHERE key = ?")                                                   \
    X(FORGET, "INSERT INTO forgotten VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO"                       \
              " UPDATE SET version = ?3, checksum = ?4 WHERE version <= ?3")                       \
    X(FORGOTTEN, "SELECT 1 FROM forgotten WHERE name = ?1 AND (source IN (0, ?2) OR ?2 = 0)"       \
                 " AND (version >= ?3 OR checksum = ?4 AND 0 IN (source, ?2))")                    \
    X(SETTING, "SELECT value FROM settings WHERE name = ?")                                        \
    X(SET, "REPLACE INTO settings VALUES (?, ?)")                                                  \
    X(LINE, "SELECT start FROM lines WHERE manifest = ? AND name = ?")                             \
    X(SET_LINE, "REPLACE INTO lines VALUES (?, ?, ?)")                                             \
    X(VERIFY, "SELECT integrity_check = 'ok' FROM pragma_integrity_check")                         \
    X(FORGET_LINES, "DELETE FROM lines WHERE manifest = ?")                                        \
    X(OWED_ADD, "REPLACE INTO owed VALUES (NULL, ?, ?, ?, ?)")                                     \
    X(OWED_NEXT, "SELECT key, kind, path, description FROM owed"                                   \
                 " WHERE store = ? AND (kind > 1) = ? AND key > ? ORDER BY key LIMIT 1")           \
    X(OWED_COUNT, "SELECT count(*) FROM owed WHERE store = ? AND (kind > 1) = 0")                  \
    X(OWED_REMOVE, "DELETE FROM owed WHERE key = ?")                                               \
    X(OWED_REMOVE_KIND, "DELETE FROM owed WHERE store = ? AND kind = ?")                           \
    X(OWED_NEXT_STORE, "SELECT min(store) FROM owed WHERE store > ?")                              \
    X(OWED_HAND_OVER, "UPDATE owed SET store = ?2 WHERE store = ?1")                               \
    X(LISTS_HAND_OVER, "UPDATE OR REPLACE lists SET store = ?2 WHERE store = ?1")                  \
    X(LISTS_PUT, "REPLACE INTO lists VALUES (NULL, ?, ?, ?, ?)")                                   \
    X(LISTS_TRIM, "DELETE FROM lists WHERE key <= last_insert_rowid() - ?")                        \
    X(LISTS_GET, "SELECT members FROM lists WHERE store = ? AND list = ? AND part = ?")            \
    X(LISTS_REMOVE, "DELETE FROM lists WHERE store = ? AND list = ?")

enum { CATALOGUE_QUERIES(QUERY_NAME) };

static inline int64_t number_for(const char *text, int64_t seed)
{
    return (int64_t)checksum_seeded(text, strlen(text), (uint64_t)seed);
}

/* For a query of ROWS. False if the visitor has had enough. */
bool catalogue_visit(catalogue *files, sqlite3_stmt *rows, catalogue_visitor *visit, void *context);

/* A row has been put with this key. */
void catalogue_summarise_before(catalogue *files, int64_t key);
