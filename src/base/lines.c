#include "base/lines.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define FILE_MAX (16 * MIB)
#define LINE_LIMIT (64 * KIB)

struct line_reader {
    char *text, *next;
    unsigned number;
};

static pq_status check_text(const char *path, const char *text, size_t size, pq_error *error)
{
    if (size > FILE_MAX)
        return error_set(error, PQ_INVALID, "%s: larger than the limit of 16 MiB", path);
    if (strlen(text) != size)
        return error_set(error, PQ_INVALID,
                         "%s: has NUL bytes, so it is binary or UTF-16; save it as UTF-8", path);
    for (unsigned number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        if (length > LINE_LIMIT)
            return error_set(error, PQ_INVALID, "%s:%u: longer than the limit of 64 KiB", path,
                             number);
        text += length + strspn(text + length, "\r");
        if (*text && *text++ != '\n')
            return error_set(error, PQ_INVALID,
                             "%s:%u: a lone CR; save the file with LF or CRLF line ends", path,
                             number);
    }
    return PQ_OK;
}

/* Stops once it is past the limit, and leaves room for a NUL. *size is -1 on failure. */
static char *read_text(int fd, ssize_t *size)
{
    char *text = NULL;
    *size = 0;
    for (size_t capacity = 0; *size == (ssize_t)capacity && capacity <= FILE_MAX;) {
        capacity = MIN(4 * capacity + 16 * KIB, FILE_MAX + 1);
        text = must_resize(text, capacity + 1, 1);
        ssize_t got = read_full(fd, text + *size, capacity - (size_t)*size);
        *size = got < 0 ? got : *size + got;
    }
    return text;
}

pq_status lines_open(const char *path, line_reader **reader, pq_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "%s", path);
    ssize_t size;
    char *text = read_text(fd, &size);
    pq_status status = size < 0 ? error_system(error, "%s", path) : PQ_OK;
    close(fd);
    if (status == PQ_OK) {
        text[size] = '\0';
        status = check_text(path, text, (size_t)size, error);
    }
    if (status == PQ_OK) {
        *reader = must_alloc(1, sizeof **reader);
        (*reader)->text = must_copy(strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text);
        (*reader)->next = (*reader)->text;
    }
    free(text);
    return status;
}

char *lines_next(line_reader *reader)
{
    if (!reader->next || !*reader->next)
        return NULL;
    char *line = strsep(&reader->next, "\n");
    line[strcspn(line, "\r")] = '\0';
    reader->number++;
    return line;
}

unsigned lines_number(const line_reader *reader)
{
    return reader->number;
}

void lines_close(line_reader *reader)
{
    if (reader)
        free(reader->text);
    free(reader);
}
