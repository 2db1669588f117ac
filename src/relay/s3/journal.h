/* What a relay must remember of an upload, to go on with it or to clear it away: a local file of
 * lines, to which it only adds. doc/records.md has the format. Whoever has it open has it locked.
 * One thread at a time may use it. On failure, errno is set.
 *
 * An upload goes in *chunks*, each a multipart upload of up to JOURNAL_CHUNK_PARTS parts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JOURNAL_SUFFIX ".upload"
enum { JOURNAL_CHUNK_PARTS = 8192 };

typedef struct journal_chunk {
    char *path; /* NULL: nothing has been asked of the store */
    char *id;   /* NULL: the store's answer has not come */
    bool is_complete;
} journal_chunk;

typedef struct journal {
    char *file;
    int fd;
    journal_chunk *chunks;
    char **etags;     /* of the parts that the store has confirmed; NULL for the others */
    uint64_t *hashes; /* of their bytes */
    size_t chunk_count, part_count;
} journal;

typedef enum journal_mode {
    JOURNAL_CREATE, /* if there is none */
    JOURNAL_EXISTING,
    JOURNAL_PEEK, /* to read it, with no lock */
} journal_mode;

/* EWOULDBLOCK: another has it. Close it in either case. */
bool journal_open(journal *notes, const char *file, journal_mode mode);
void journal_close(journal *notes);

/* Valid until the next note. One that is not known is all zeros. */
const journal_chunk *journal_chunk_at(journal *notes, size_t chunk);

/* The first is on disk when it returns, so that nothing in the store is ever forgotten. */
bool journal_note_path(journal *notes, size_t chunk, const char *path);
bool journal_note_id(journal *notes, size_t chunk, const char *id);
bool journal_note_part(journal *notes, size_t part, uint64_t hash, const char *etag);
bool journal_note_complete(journal *notes, size_t chunk);

/* A name that no journal has, in this folder, for free(). */
char *journal_new_name(const char *folder);
