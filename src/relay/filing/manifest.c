#include "relay/filing/manifest.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEX_DIGITS = 2 * PQ_DIGEST_MAX, OPEN_TRIES = 100 };

struct manifest {
    const char *path;
    /* The hash of each listed path, as a tree's key; it tells when appending will not do. */
    void *listed;
    struct stat known; /* the file that `listed` describes */
};

manifest *manifest_new(const char *path)
{
    manifest *list = must_alloc(1, sizeof *list);
    list->path = path;
    return list;
}

static void keep(void *key)
{
    (void)key;
}

void manifest_free(manifest *list)
{
    if (list)
        tdestroy(list->listed, keep);
    free(list);
}

static const char *name_in(const char *line)
{
    return line + strnlen(line, HEX_DIGITS + 2 + (*line == '\\'));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(name_in(a), name_in(b));
}

static int by_value(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* False if its path may be listed already. */
static bool note_line(manifest *list, const char *line)
{
    uint64_t hash = checksum_of(name_in(line), strlen(name_in(line)));
    void *key;
    memcpy((void *)&key, &hash, sizeof key);
    return !tfind(key, &list->listed, by_value) && tsearch(key, &list->listed, by_value);
}

static char *line_for(const group_file *file)
{
    const char *path = file->aside ? file->aside : file->path;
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

/* Learns the file's paths, and drops a last line that a crash cut short. */
static bool learn(manifest *list, FILE *file)
{
    tdestroy(list->listed, keep);
    list->listed = NULL;
    char *line = NULL;
    size_t capacity = 0;
    off_t whole = 0;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0 && line[length - 1] == '\n';
         whole += length)
        note_line(list, line);
    free(line);
    return !ferror(file) && ftruncate(fileno(file), whole) == 0 && fseek(file, 0, SEEK_END) == 0 &&
           sync_parent(list->path);
}

static bool finish(manifest *list, FILE *file, char **lines, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lines[i])
            fputs(lines[i], file);
    return fflush(file) == 0 && !ferror(file) && fdatasync(fileno(file)) == 0 &&
           fstat(fileno(file), &list->known) == 0;
}

/* Nobody can open it before it has the old one's group and mode. */
static FILE *create_like(const char *path, FILE *old)
{
    struct stat status;
    if (fstat(fileno(old), &status) != 0 || (unlink(path) != 0 && errno != ENOENT))
        return NULL;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    if (fchown(fd, (uid_t)-1, status.st_gid) != 0)
        status.st_mode &= ~(mode_t)S_IRWXG | (status.st_mode & S_IRWXO) << 3;
    fchmod(fd, status.st_mode & 0777);
    FILE *file = fdopen(fd, "w");
    if (!file)
        close(fd);
    return file;
}

/* Leaves out the old lines for the paths in `fresh`. */
static bool rewrite(manifest *list, FILE *old, void *fresh, char **lines, size_t count)
{
    char *path = must_format("%s.new", list->path), *line = NULL;
    size_t capacity = 0;
    FILE *copy = create_like(path, old);
    bool done = copy && fseek(old, 0, SEEK_SET) == 0;
    while (done && getline(&line, &capacity, old) > 0)
        if (!tfind(line, &fresh, by_name))
            fputs(line, copy);
    done = done && !ferror(old) && finish(list, copy, lines, count) &&
           rename(path, list->path) == 0 && sync_parent(list->path);
    int cause = errno;
    if (copy)
        fclose(copy);
    if (!done)
        unlink(path);
    free(line);
    free(path);
    errno = cause;
    return done;
}

static bool add_lines(manifest *list, FILE *file, const group *files)
{
    char **lines = (char **)must_alloc(files->file_count, sizeof *lines);
    void *fresh = NULL;
    bool all_new = true;
    for (size_t i = files->file_count; i-- > 0;) {
        char *line = line_for(&files->files[i]);
        if (tfind(line, &fresh, by_name)) { /* a later version is in the group too */
            free(line);
            continue;
        }
        tsearch(lines[i] = line, &fresh, by_name);
        all_new &= note_line(list, line);
    }
    bool done = all_new ? finish(list, file, lines, files->file_count)
                        : rewrite(list, file, fresh, lines, files->file_count);
    tdestroy(fresh, free);
    free((void *)lines);
    return done;
}

/* Another writer may have replaced the file while this one waited. A file system without locks is
 * no reason to stop filing. */
static FILE *open_locked(const char *path, struct stat *status)
{
    for (int tries = 1;; tries++) {
        FILE *file = fopen(path, "a+e");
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

pq_status manifest_add(void *context, const group *files, pq_error *error)
{
    manifest *list = context;
    struct stat now;
    FILE *file = open_locked(list->path, &now);
    bool done = file != NULL;
    if (done && files->has_private && now.st_mode & S_IRWXO)
        fchmod(fileno(file), now.st_mode & 0770);
    if (done && (now.st_ino != list->known.st_ino || now.st_size != list->known.st_size))
        done = learn(list, file);
    done = done && add_lines(list, file, files);
    pq_status status = done ? PQ_OK : error_system(error, "cannot write %s", list->path);
    if (file)
        fclose(file);
    return status;
}
