/* An archive's catalogue: a SQLite file beside the queue, with a row for each file that has been
 * filed there. Any process may read or write it. doc/records.md has the schema.
 *
 * Transactions and failures are those of database.h: after a failure, calls do nothing and find no
 * rows until catalogue_commit() has reported it, and then the catalogue must be opened again. */
#pragma once

#include "relay/records/database.h"

#include <pqrelay/product.h>

/* The numbers are stored. */
typedef enum catalogue_state {
    CATALOGUE_OK,
    CATALOGUE_REPLACED, /* under .versions, by a later version of the same file */
    CATALOGUE_CONFLICT, /* under .versions, since a different file has its path */
    CATALOGUE_REJECTED, /* under .rejected, since its id cannot be a path */
    CATALOGUE_WAITING,  /* under .rejected, since its place cannot be written to */
    CATALOGUE_MISSING,
    CATALOGUE_DAMAGED,
} catalogue_state;

const char *catalogue_state_name(catalogue_state state); /* a waiting file is "rejected" too */

typedef struct catalogue_row {
    int64_t key;      /* later rows have higher ones */
    const char *path; /* where the bytes are now, below the archive's top */
    /* A file that came as no product has its path as its id, and an empty origin. */
    pq_info info;
    int64_t mtime; /* as it was filed, in nanoseconds */
    int64_t filed, checked;
    catalogue_state state;
    bool shared; /* a different file had the same bytes and path, so they are never destroyed */
} catalogue_row;

/* For a file of which only the path is known. It borrows that. */
catalogue_row catalogue_row_blank(const char *path);

/* One block, for free(). */
catalogue_row *catalogue_row_copy(const catalogue_row *row);

/* Whether two products are versions of one file: of the same origin, feed, id and identity.
 * A file with no origin is the same as no other. */
bool catalogue_same_file(const pq_info *a, const pq_info *b);

typedef struct catalogue catalogue;

/* STOREs of one relay that name one directory share a catalogue. The caller frees the path. */
char *catalogue_path(const char *queue_path, const char *directory);

/* With a NULL path, a temporary one. Reading waits for no writer. */
pq_status catalogue_open(const char *path, database_mode mode, catalogue **opened, pq_error *error);
void catalogue_close(catalogue *files); /* accepts NULL; what was not committed is dropped */

/* For database_sync() and database_has_moved(). */
database *catalogue_database(catalogue *files);

/* Keeps other writers waiting until the commit, as any change does. STORE does so from before it
 * renames a group until it has recorded it. */
void catalogue_lock(catalogue *files);
pq_status catalogue_commit(catalogue *files, pq_error *error);

/* Reads all of it. PQ_DAMAGED if its pages or indexes are. */
pq_status catalogue_verify(catalogue *files, pq_error *error);

/* The caller frees the row. NULL if there is none. */
catalogue_row *catalogue_at(catalogue *files, const char *path);

/* The row lasts for the call, which must not use the catalogue. False: stop after this one. */
typedef bool catalogue_visitor(void *context, const catalogue_row *row);

/* A visitor that copies rows into a zeroed list, until it has `most` of them, if that is set. */
typedef struct catalogue_list {
    catalogue_row **rows;
    size_t count, most;
} catalogue_list;

catalogue_visitor catalogue_list_add;
void catalogue_list_clear(catalogue_list *list);

void catalogue_with_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context);

/* By id. */
void catalogue_with_prefix(catalogue *files, const char *prefix, catalogue_visitor *visit,
                           void *context);

/* By id, from this one on. */
void catalogue_from_id(catalogue *files, const char *id, catalogue_visitor *visit, void *context);

/* The versions of this product's file: the replaced ones, or all the others; by key. */
void catalogue_versions(catalogue *files, const pq_info *info, bool replaced,
                        catalogue_visitor *visit, void *context);

/* Those after this time of check and this key, in that order. No row is checked before it is
 * filed. */
void catalogue_by_check(catalogue *files, int64_t checked, int64_t key, catalogue_visitor *visit,
                        void *context);

/* Those after this key, in order. The state is not CATALOGUE_OK. */
void catalogue_in_state(catalogue *files, catalogue_state state, int64_t key,
                        catalogue_visitor *visit, void *context);

/* Newest first: those whose id has this text, in any ASCII case. With fewer than six bytes of it,
 * every row is read. Commit before writing. */
void catalogue_search(catalogue *files, const char *text, catalogue_visitor *visit, void *context);

/* Of those filed since then. The state is not CATALOGUE_OK. */
uint64_t catalogue_count(catalogue *files, catalogue_state state, int64_t since);

/* For CATALOGUE_MISSING and CATALOGUE_DAMAGED. It reads no rows. */
uint64_t catalogue_tally(catalogue *files, catalogue_state state);

/* Gives it a new key, and replaces any row with its path. */
void catalogue_put(catalogue *files, const catalogue_row *row);

/* These do nothing, and give false, if the row has been replaced since it was read. The first
 * writes its state and its time of check; the second only that time, which spares two indexes. */
bool catalogue_update(catalogue *files, const catalogue_row *row);
bool catalogue_note_check(catalogue *files, const catalogue_row *row);
bool catalogue_remove(catalogue *files, const catalogue_row *row);

/* Notes that a file was given up on purpose. The second: this version of it was, or a later one. */
void catalogue_forget(catalogue *files, const pq_info *info);
bool catalogue_has_forgotten(catalogue *files, const pq_info *info);

/* Named values. STORE sets these: */
#define CATALOGUE_ARCHIVE "archive"     /* text: the archive's id, as in its dot file */
#define CATALOGUE_DIRECTORY "directory" /* text: its top */
#define CATALOGUE_RELAY "relay"         /* text: the name of the relay that files there */
#define CATALOGUE_QUEUE "queue"         /* text: its queue, beside which its receipts are */
/* Number: when it was begun in place of a lost one; 0 once rebuilt. */
#define CATALOGUE_LOST "lost"
/* The last audit sets these: how many files seemed missing, if too many to record; and how many it
 * could not read. */
#define CATALOGUE_DOUBTED "doubted"
#define CATALOGUE_UNREADABLE "unreadable"

char *catalogue_text(catalogue *files, const char *name);     /* for free(); NULL if unset */
int64_t catalogue_number(catalogue *files, const char *name); /* 0 if unset */
void catalogue_set_text(catalogue *files, const char *name, const char *text);
void catalogue_set_number(catalogue *files, const char *name, int64_t number);

/* Where each line of a manifest starts, by the name in it; -1 if that is not listed. */
int64_t catalogue_line(catalogue *files, const char *manifest, const char *name);
void catalogue_set_line(catalogue *files, const char *manifest, const char *name, int64_t offset);
void catalogue_forget_lines(catalogue *files, const char *manifest);
