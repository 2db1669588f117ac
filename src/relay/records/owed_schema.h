/* The part of the catalogue's schema and queries that owed.c uses. */
#pragma once

#define OWED_TABLES                                                                                \
    "CREATE TABLE owed (key INTEGER PRIMARY KEY AUTOINCREMENT, store TEXT NOT NULL,"               \
    " kind INTEGER NOT NULL, path TEXT NOT NULL, description BLOB NOT NULL);"                      \
    "CREATE INDEX by_store ON owed (store, kind > 1);"                                             \
    "CREATE UNIQUE INDEX markers ON owed (path) WHERE kind > 1;"                                   \
    "CREATE TABLE lists (key INTEGER PRIMARY KEY, store TEXT NOT NULL, list INTEGER NOT NULL,"     \
    " part INTEGER NOT NULL, members BLOB NOT NULL, UNIQUE (store, list, part));"

#define OWED_QUERIES(X)                                                                            \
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

#define OWED_QUERY_NAME(name, text) name,
#define OWED_QUERY_TEXT(name, text) [name] = (text),

enum { OWED_QUERIES(OWED_QUERY_NAME) OWED_QUERY_COUNT };
