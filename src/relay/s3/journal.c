#include "relay/s3/journal.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PARTS_MOST = 8 * 1024 * 1024, HASH_DIGITS = 16 };

static void *grow(void *list, size_t count, size_t wanted, size_t size)
{
    list = must_resize(list, wanted, size);
    memset((char *)list + count * size, 0, (wanted - count) * size);
    return list;
}

static journal_chunk *chunk_at(journal *notes, size_t chunk)
{
    if (chunk >= notes->chunk_count) {
        notes->chunks = grow(notes->chunks, notes->chunk_count, chunk + 1, sizeof *notes->chunks);
        notes->chunk_count = chunk + 1;
    }
    return &notes->chunks[chunk];
}

const journal_chunk *journal_chunk_at(journal *notes, size_t chunk)
{
    return chunk_at(notes, chunk);
}

static void replace(char **kept, char *text)
{
    free(*kept);
    *kept = text;
}

static bool take_part(journal *notes, size_t part, const char *text)
{
    char *etag;
    uint64_t hash = strtoull(text, &etag, 16);
    if (etag != text + HASH_DIGITS || *etag != ' ')
        return false;
    if (part >= notes->part_count) {
        size_t wanted = round_up(part + 1, 64);
        notes->etags = (char **)grow((void *)notes->etags, notes->part_count, wanted, sizeof etag);
        notes->hashes = grow(notes->hashes, notes->part_count, wanted, sizeof hash);
        notes->part_count = wanted;
    }
    notes->hashes[part] = hash;
    replace(&notes->etags[part], must_copy(etag + 1));
    return true;
}

/* A line is a letter, a number and a text. */
static bool take_line(journal *notes, const char *line)
{
    char *text;
    size_t number = *line ? strtoul(line + 1, &text, 10) : SIZE_MAX;
    if (number >= PARTS_MOST / (*line == 'p' ? 1 : JOURNAL_CHUNK_PARTS) || *text++ != ' ')
        return false;
    if (*line == 'p')
        return take_part(notes, number, text);
    journal_chunk *chunk = chunk_at(notes, number);
    if (*line == 'k') {
        replace(&chunk->path, must_alloc(strlen(text) / 2 + 1, 1));
        return hex_decode(chunk->path, strlen(text) / 2, text);
    }
    if (*line == 'i')
        replace(&chunk->id, must_copy(text));
    chunk->is_complete |= *line == 'c';
    return chunk->path && (*line == 'i' || *line == 'c');
}

/* What a crash has left of a line is cut off. */
static bool read_lines(journal *notes, journal_mode mode)
{
    struct stat status;
    if (fstat(notes->fd, &status) != 0)
        return false;
    errno = EWOULDBLOCK;
    if (!status.st_nlink) /* it was cleared away before we had the lock */
        return false;
    char *text = must_alloc((size_t)status.st_size + 1, 1), *line = text;
    bool done = read_full(notes->fd, text, (size_t)status.st_size) >= 0;
    for (char *end; done && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (!take_line(notes, line))
            break;
    }
    done = done && (mode == JOURNAL_PEEK || ftruncate(notes->fd, line - text) == 0);
    free(text);
    return done;
}

bool journal_open(journal *notes, const char *file, journal_mode mode)
{
    int flags = O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC | (mode == JOURNAL_CREATE ? O_CREAT : 0);
    *notes = (journal){.file = must_copy(file), .fd = open(file, flags, OWN_FILE_MODE)};
    return notes->fd >= 0 && (mode == JOURNAL_PEEK || flock(notes->fd, LOCK_EX | LOCK_NB) == 0) &&
           read_lines(notes, mode);
}

void journal_close(journal *notes)
{
    int cause = errno;
    close_quietly(notes->fd);
    for (size_t i = 0; i < notes->chunk_count; i++) {
        free(notes->chunks[i].path);
        free(notes->chunks[i].id);
    }
    for (size_t i = 0; i < notes->part_count; i++)
        free(notes->etags[i]);
    free(notes->chunks);
    free((void *)notes->etags);
    free(notes->hashes);
    free(notes->file);
    errno = cause;
}

static bool note(journal *notes, char letter, size_t number, const char *text)
{
    char *line = must_format("%c%zu %s\n", letter, number, text);
    size_t size = strlen(line);
    off_t end = lseek(notes->fd, 0, SEEK_END);
    bool done = write_all(notes->fd, line, size);
    line[size - 1] = '\0';
    if (done && !(done = take_line(notes, line)))
        errno = EFBIG;
    if (!done && ftruncate(notes->fd, end) != 0)
        errno = EIO;
    free(line);
    return done;
}

bool journal_note_path(journal *notes, size_t chunk, const char *path)
{
    char *hex = must_alloc(strlen(path) + 1, 2);
    bool done = note(notes, 'k', chunk, hex_encode(hex, path, strlen(path))) &&
                fdatasync(notes->fd) == 0 && sync_parent(notes->file);
    free(hex);
    return done;
}

bool journal_note_id(journal *notes, size_t chunk, const char *id)
{
    return note(notes, 'i', chunk, id) && fdatasync(notes->fd) == 0;
}

bool journal_note_part(journal *notes, size_t part, uint64_t hash, const char *etag)
{
    char *text = must_format("%016" PRIx64 " %s", hash, etag);
    bool done = note(notes, 'p', part, text);
    free(text);
    return done;
}

bool journal_note_complete(journal *notes, size_t chunk)
{
    return note(notes, 'c', chunk, "");
}

char *journal_new_name(const char *folder)
{
    uint64_t number;
    random_fill(&number, sizeof number);
    return must_format("%s/%016" PRIx64 JOURNAL_SUFFIX, folder, number);
}
