#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "cli/ldm/ldm.h"
#include "ldm/xdr.h"
#include "product/defaults.h"
#include "product/file_read.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { NO_QUEUE = 2, BAD_FILE = 3, DUPLICATE = 4 };

#define LARGE MIB

static int conclude(pq_status status, const pq_info *info, const char *name, pq_error *error)
{
    if (status == PQ_DUPLICATE) {
        ldm_log(LDM_ERROR, "Product already in queue: %s", ldm_describe_signed(info).text);
        return DUPLICATE;
    }
    bool unreadable = status == PQ_INVALID && error->system_errno;
    if (unreadable)
        error_prefix(error, "cannot read %s", name);
    if (status != PQ_OK)
        return ldm_fail(error, unreadable || status == PQ_TOO_BIG ? BAD_FILE : LDM_FAILED);
    ldm_log_product(info, false);
    return 0;
}

/* Reads to the end. `file` is NULL for the standard input. */
static int insert_stream(pq *queue, pq_info info, int fd, const char *name, const struct stat *file)
{
    char bytes[64 * KIB];
    pq_stream *stream = NULL;
    pq_error error;
    product_defaults defaults = {0}; /* for the log */
    pq_status status = defaults_apply(&defaults, &info, clock_wall(), &error);
    if (status == PQ_OK)
        status = pq_stream_open(queue, &info, 0, &stream, &error);
    for (ssize_t got; status == PQ_OK && (got = read_full(fd, bytes, sizeof bytes));)
        status = got < 0 ? file_fail(errno, &error)
                         : pq_stream_write(stream, bytes, (size_t)got, &error);
    if (status == PQ_OK && file)
        status = file_check(fd, file, &error);
    if (status == PQ_OK)
        status = pq_stream_commit(stream, &info, &error);
    else
        pq_stream_abort(stream);
    return conclude(status, &info, name, &error);
}

static int insert_file(pq *queue, pq_info info, const char *path)
{
    pq_error error;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), status = BAD_FILE;
    if (fd < 0)
        return conclude(file_fail(errno, &error), &info, path, &error);
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode)) {
        ldm_log(LDM_ERROR, "%s is not a regular file", path);
    } else if (file.st_size == 0) {
        ldm_log(LDM_ERROR, "%s is empty", path);
    } else if ((uint64_t)file.st_size < LARGE) {
        status = insert_stream(queue, info, fd, path, &file);
    } else {
        status = conclude(pq_insert_file(queue, &info, fd, 0, &error), &info, path, &error);
    }
    close(fd);
    return status;
}

static bool id_fits(const char *id)
{
    if (strlen(id) > LDM_ID_MAX)
        ldm_log(LDM_ERROR, "an id has at most %d bytes: %s", LDM_ID_MAX, id);
    return strlen(id) <= LDM_ID_MAX;
}

static int insert_all(const ldm_args *args, pq *queue, pq_info info)
{
    const char *given = args->flags['p'];
    if (!args->count) {
        info.id = given ? given : "STDIN";
        return id_fits(info.id)
                   ? insert_stream(queue, info, STDIN_FILENO, "the standard input", NULL)
                   : LDM_FAILED;
    }
    int last_failure = 0;
    for (char **path = args->operands; *path && last_failure != LDM_FAILED; path++, info.number++) {
        char *id = given && args->count > 1 ? must_format("%s.%" PRIu64, given, info.number)
                                            : must_copy(given ? given : *path);
        info.id = id;
        int status = id_fits(id) ? insert_file(queue, info, *path) : LDM_FAILED;
        last_failure = status ? status : last_failure;
        free(id);
    }
    return last_failure;
}

/* -r asks for files to be read and not mapped, as they are anyway. */
static int run(const ldm_args *args)
{
    ldm_name host = ldm_host_name();
    pq_info info = {.origin = host.text,
                    .digest_kind = PQ_MD5,
                    .signing = args->flags['i'] ? PQ_SIGN_ID : PQ_SIGN_CONTENT};
    feed_name feed;
    if (!ldm_feed(args, &feed, &info) || !ldm_number(args, 's', &info.number))
        return LDM_FAILED;
    pq *queue;
    if (!ldm_open_queue(args, &queue))
        return NO_QUEUE;
    int status = insert_all(args, queue, info);
    pq_error error;
    if (pq_sync(queue, &error) != PQ_OK)
        status = ldm_fail(&error, LDM_FAILED);
    pq_close(queue);
    return status;
}

const ldm_command pqinsert_ldm = {
    "pqinsert",
    "f:p:s:irn:q:", "[-f feed] [-p id] [-s seq] [-i] [-r] [-n size-hint] [-q queue] [file...]", -1,
    run};
