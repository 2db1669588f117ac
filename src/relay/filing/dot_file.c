#include "relay/filing/dot_file.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "relay/common/path_template.h"
#include "relay/config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE_MOST = 65536 };

static int open_in(const char *directory, int flags)
{
    char *path = must_format("%s/" DOT_FILE, directory);
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    free(path);
    return fd;
}

static void read_line(dot_file *dot, const char *line)
{
    uint8_t id[ARCHIVE_ID_SIZE];
    if (!*dot->id && strncmp(line, "id ", 3) == 0 && hex_decode(id, sizeof id, line + 3))
        hex_encode(dot->id, id, sizeof id);
    if (fnmatch("catalogue /*.catalogue", line, 0) != 0)
        return;
    dot->catalogues = (char **)must_resize((void *)dot->catalogues, dot->count + 1, sizeof(char *));
    dot->catalogues[dot->count++] = must_copy(strchr(line, '/'));
}

void dot_file_parse(char *text, dot_file *dot)
{
    *dot = (dot_file){0};
    while (text)
        read_line(dot, strsep(&text, "\r\n"));
}

bool dot_file_read(const char *directory, dot_file *dot)
{
    *dot = (dot_file){0};
    int fd = open_in(directory, O_RDONLY);
    if (fd < 0)
        return false;
    char text[SIZE_MOST + 1];
    ssize_t size = read_full(fd, text, SIZE_MOST);
    close(fd);
    if (size < 0)
        return false;
    text[size] = '\0';
    dot_file_parse(text, dot);
    return true;
}

void dot_file_free(dot_file *dot)
{
    while (dot->count)
        free(dot->catalogues[--dot->count]);
    free((void *)dot->catalogues);
}

bool dot_file_lists(const dot_file *dot, const char *catalogue_file)
{
    for (size_t i = 0; i < dot->count; i++)
        if (strcmp(dot->catalogues[i], catalogue_file) == 0)
            return true;
    return false;
}

char *dot_file_folder(const char *directory, const char *catalogue_file)
{
    if (!config_is_bucket(directory))
        return must_copy(directory);
    return must_format("%.*s.bucket", (int)(strrchr(catalogue_file, '.') - catalogue_file),
                       catalogue_file);
}

bool dot_file_has_listed(const char *directory, const char *catalogue_file)
{
    char *folder = dot_file_folder(directory, catalogue_file);
    dot_file dot;
    bool listed = dot_file_read(folder, &dot) && dot_file_lists(&dot, catalogue_file);
    dot_file_free(&dot);
    free(folder);
    return listed;
}

char *dot_file_find_top(const char *folder)
{
    for (const char *end = strchr(folder, '\0'); end;
         end = memrchr(folder, '/', (size_t)(end - folder))) {
        char *path = must_format("%.*s/" DOT_FILE, (int)(end - folder), folder);
        struct stat status;
        bool found = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
        path[end == folder ? 1 : end - folder] = '\0';
        if (found)
            return path;
        free(path);
    }
    return NULL;
}

/* A file system without locks is no reason to stop filing. */
int dot_file_lock(const char *directory, bool create)
{
    int fd = open_in(directory, O_RDWR | O_APPEND | (create ? O_CREAT : 0));
    if (fd < 0 && errno == EACCES)
        fd = open_in(directory, O_RDONLY);
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd;
}

bool dot_file_add(int fd, const dot_file *dot, const char *id, const char *catalogue_file)
{
    char last = '\n';
    off_t size = lseek(fd, 0, SEEK_END);
    return (size <= 0 || pread(fd, &last, 1, size - 1) == 1) &&
           (last == '\n' || write_all(fd, "\n", 1)) &&
           (*dot->id || dprintf(fd, "id %s\n", id) > 0) &&
           (dot_file_lists(dot, catalogue_file) ||
            dprintf(fd, "catalogue %s\n", catalogue_file) > 0) &&
           fsync(fd) == 0;
}

pq_status dot_file_open_catalogue(const char *directory, const char *catalogue_file,
                                  catalogue **opened, pq_error *error)
{
    catalogue *files;
    pq_status status = catalogue_open(catalogue_file, DATABASE_EXISTING, &files, error);
    if (status != PQ_OK)
        return status;
    char *top = catalogue_text(files, CATALOGUE_DIRECTORY);
    struct stat ours, theirs;
    bool same = top && stat(directory, &ours) == 0 && stat(top, &theirs) == 0 &&
                ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    free(top);
    if ((status = catalogue_commit(files, error)) == PQ_OK && !same)
        status = error_set(error, PQ_NOT_FOUND, "%s is not of %s", catalogue_file, directory);
    if (status == PQ_OK)
        *opened = files;
    else
        catalogue_close(files);
    return status;
}
