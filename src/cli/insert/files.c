/* Files and folders, and stdin as one product. */
#include "base/alloc.h"
#include "base/io.h"
#include "cli/common/paths.h"
#include "cli/insert/inserter.h"
#include "pq/from_file.h"
#include "product/description.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Contents are inserted while they are still in the cache. */
#define GATHERED (256 * KIB)

typedef struct gathering {
    inserter *in;
    const char *root;
    size_t used; /* of the buffer */
} gathering;

static void flush(gathering *files)
{
    inserter_flush(files->in);
    files->used = 0;
}

static void take_small(gathering *files, pq_info *info, int fd, const struct stat *status,
                       const char *path)
{
    inserter *in = files->in;
    uint8_t *content = in->buffer + files->used;
    pq_error error;
    /* To its end, since files under /proc and /sys do not know their size. */
    ssize_t count = read_full(fd, content, INSERTER_BUFFER - files->used);
    if (count < 0) {
        inserter_fail(in, "%s: %s", path, strerror(errno));
    } else if ((size_t)count == INSERTER_BUFFER - files->used) {
        inserter_fail(in, "%s: it is larger than it claims to be", path);
    } else if (file_check(fd, status, &error) != PQ_OK) {
        inserter_fail(in, "%s: %s", path, error.message);
    } else {
        info->size = (uint64_t)count;
        info->id = inserter_text(in, info->id, strlen(info->id));
        info->attributes = inserter_text(in, info->attributes, strlen(info->attributes));
        inserter_add(in, info, content);
        if ((files->used += info->size) >= GATHERED)
            flush(files);
    }
}

static bool take_file(void *context, int fd, const struct stat *status,
                      const file_attributes *attributes, const char *path, const char *below)
{
    gathering *files = context;
    inserter *in = files->in;
    pq_info info = in->model;
    char *joined =
        info.id && strcmp(path, files->root) != 0 ? must_format("%s/%s", info.id, below) : NULL;
    info.id = joined ? joined : info.id ? info.id : below;
    info.size = (uint64_t)status->st_size;
    info.version = paths_version(attributes);
    info.attributes = attributes->text;
    in->model.number++;
    if (strlen(info.id) > PQ_ID_MAX) {
        inserter_fail(in, "%.200s...: an id takes at most %d bytes", info.id, PQ_ID_MAX);
    } else if (info.size < INSERTER_BUFFER - GATHERED &&
               !(info.size && pq_may_cut(in->queue, info.size, in->split))) {
        take_small(files, &info, fd, status, path);
    } else {
        flush(files);
        inserter_file(in, &info, fd, status);
    }
    free(joined);
    return !in->halted;
}

static void note_fault(void *context, const char *message)
{
    inserter_fail(((gathering *)context)->in, "%s", message);
}

void inserter_path(inserter *in, const char *path)
{
    gathering files = {.in = in, .root = path};
    paths_walk(path, &(path_visitor){take_file, note_fault, &files});
    flush(&files);
}

void inserter_stdin(inserter *in)
{
    pq_info info = in->model;
    in->model.number++;
    if (!info.id)
        info.id = "stdin";
    ssize_t most = in->split ? 1 : INSERTER_BUFFER; /* a segment is not kept waiting */
    ssize_t count = read_full(STDIN_FILENO, in->buffer, (size_t)most);
    if (count < 0) {
        inserter_fail(in, "cannot read stdin: %s", strerror(errno));
    } else if (count == most) {
        inserter_copy(in, &info, (size_t)count);
    } else {
        info.size = (uint64_t)count;
        inserter_add(in, &info, in->buffer);
        inserter_flush(in);
    }
}
