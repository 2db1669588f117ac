#include "relay/filing/manifest.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEX_DIGITS = 2 * PQ_DIGEST_MAX, OPEN_TRIES = 100 };

typedef struct manifest {
    const char *path;
    catalogue *rows;
    FILE *file;
    off_t end; /* of the lines that the catalogue knows */
} manifest;

/* It keeps its escapes and its newline. */
static const char *name_in(const char *line)
{
    return line + strnlen(line, HEX_DIGITS + 2 + (*line == '\\'));
}

static char *line_for(const group_file *file)
{
    const char *path = file->path;
    char *line = must_alloc(HEX_DIGITS + 2 * strlen(path) + 8, 1), *to = line;
    if (strpbrk(path, "\\\n\r"))
        *to++ = '\\';
    hex_encode(to, file->sha256, PQ_DIGEST_MAX);
    to = stpcpy(to + HEX_DIGITS, strcmp(path, "-") == 0 ? "  ./" : "  "); /* "-" is stdin */
    for (; *path; path++) {
        if (strchr("\\\n\r", *path))
            *to++ = '\\';
        *to++ = *path == '\n' ? 'n' : *path == '\r' ? 'r' : *path;
    }
    *to = '\n';
    return line;
}

/* Learns the lines from `end` on, and drops a last one that a crash cut short. */
static bool learn(manifest *list)
{
    if (!list->end)
        catalogue_forget_lines(list->rows, list->path);
    if (fseeko(list->file, list->end, SEEK_SET) != 0)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length;
         (length = getline(&line, &capacity, list->file)) > 0 && line[length - 1] == '\n';
         list->end += length)
        catalogue_set_line(list->rows, list->path, name_in(line), list->end);
    free(line);
    return !ferror(list->file) && ftruncate(fileno(list->file), list->end) == 0 &&
           fseeko(list->file, list->end, SEEK_SET) == 0 && sync_parent(list->path);
}

static bool is_line_start(const manifest *list, off_t offset)
{
    char before;
    return !offset || (pread(fileno(list->file), &before, 1, offset - 1) == 1 && before == '\n');
}

static bool has_name_at(const manifest *list, off_t offset, const char *line)
{
    size_t length = strlen(line);
    char *there = must_alloc(length + 1, 1);
    bool has = fflush(list->file) == 0 && is_line_start(list, offset) &&
               pread(fileno(list->file), there, length, offset) == (ssize_t)length &&
               strcmp(name_in(there), name_in(line)) == 0;
    free(there);
    return has;
}

static bool put_line(manifest *list, const char *line)
{
    int64_t offset = catalogue_line(list->rows, list->path, name_in(line));
    if (offset >= 0 && !has_name_at(list, offset, line)) { /* someone has edited it */
        list->end = 0;
        if (!learn(list))
            return false;
        offset = catalogue_line(list->rows, list->path, name_in(line));
    }
    if (offset >= 0)
        return pwrite_all(fileno(list->file), line, (size_t)(name_in(line) - line),
                          (uint64_t)offset);
    catalogue_set_line(list->rows, list->path, name_in(line), list->end);
    list->end += (off_t)strlen(line);
    return fputs(line, list->file) >= 0;
}

static bool put_lines(manifest *list, const group *files)
{
    bool done = true;
    for (size_t i = 0; done && i < files->file_count; i++) {
        if (files->files[i].outcome != FILE_IN_PLACE)
            continue;
        char *line = line_for(&files->files[i]);
        done = put_line(list, line);
        free(line);
    }
    return done && fflush(list->file) == 0 && fdatasync(fileno(list->file)) == 0;
}

/* Another writer may have replaced the file while this one waited. A file system without locks is
 * no reason to stop filing. */
static FILE *open_locked(const char *path, struct stat *status)
{
    for (int tries = 1;; tries++) {
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        FILE *file = fd < 0 ? NULL : fdopen(fd, "r+");
        if (!file)
            return NULL;
        struct stat named;
        flock(fileno(file), LOCK_EX);
        if (fstat(fileno(file), status) == 0 && stat(path, &named) == 0 &&
            named.st_ino == status->st_ino)
            return file;
        fclose(file);
        errno = EBUSY;
        if (tries == OPEN_TRIES)
            return NULL;
    }
}

bool manifest_add(const char *path, catalogue *rows, const group *files)
{
    struct stat now;
    manifest list = {path, rows, open_locked(path, &now), 0};
    if (!list.file)
        return false;
    if (files->has_private && now.st_mode & S_IRWXO)
        fchmod(fileno(list.file), now.st_mode & 0770);
    char *inode = must_format("inode of %s", path), *size = must_format("size of %s", path);
    list.end = catalogue_number(rows, size);
    if (catalogue_number(rows, inode) != (int64_t)now.st_ino || !is_line_start(&list, list.end))
        list.end = 0;
    bool done = list.end && list.end == now.st_size ? fseeko(list.file, list.end, SEEK_SET) == 0
                                                    : learn(&list);
    done = done && put_lines(&list, files);
    int cause = errno;
    catalogue_set_number(rows, inode, (int64_t)now.st_ino);
    catalogue_set_number(rows, size, list.end);
    fclose(list.file);
    free(inode);
    free(size);
    errno = cause;
    return done;
}
