/* What a STORE has yet to do, in its catalogue: commands to run, markers to file, and the lists of
 * their members. `store` is the name of the line's cursor, since lines may share a catalogue. */
#pragma once

#include "relay/records/catalogue.h"

/* The numbers are stored. */
typedef enum owed_kind { OWED_ON_FILE, OWED_ON_SET, OWED_MARKER, OWED_MIRRORED_MARKER } owed_kind;

typedef struct owed {
    owed_kind kind;
    catalogue_row *file; /* with only a key, a path and a description; for free() */
} owed;

/* A command's path is that of its file or marker; a marker's is where it is kept meanwhile. */
void owed_add(catalogue *files, const char *store, owed_kind kind, const char *path,
              const pq_info *info);

/* The first marker, or the first command, after this key. False if there is none. */
bool owed_next(catalogue *files, const char *store, bool markers, int64_t key, owed *next);
uint64_t owed_count_commands(catalogue *files, const char *store);
void owed_remove(catalogue *files, int64_t key);
void owed_remove_kind(catalogue *files, const char *store, owed_kind kind);

/* The first name after this one to which anything is owed, for free(); NULL if there is none. */
char *owed_next_store(catalogue *files, const char *store);
void owed_hand_over(catalogue *files, const char *from, const char *to);

/* Only the newest so many parts are kept, whatever peers send. */
void owed_put_part(catalogue *files, const char *store, uint64_t list, uint64_t part,
                   const void *members, size_t size);

/* Returns its size; 0 if it is not there, or is too large. */
size_t owed_get_part(catalogue *files, const char *store, uint64_t list, uint64_t part, void *to,
                     size_t capacity);
void owed_remove_list(catalogue *files, const char *store, uint64_t list);
