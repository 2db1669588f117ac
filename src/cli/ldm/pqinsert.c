#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "cli/ldm/ldm.h"
#include "pq/inspect.h"
#include "product/feed.h"
#include "relay/rules/actions/framing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NO_QUEUE = 2, BAD_FILE = 3, DUPLICATE = 4 };

/* A smaller file is copied first, which makes it safe from whoever may still be changing it. */
#define MAP_FROM (64 * MIB)

static int insert(pq *queue, pq_info info, const void *content)
{
    pq_error error;
    if (info.signing == PQ_SIGN_GIVEN && getentropy(info.signature, PQ_SIGNATURE_SIZE) != 0) {
        error_fill_system(&error, "cannot make a random signature");
        return ldm_fail(&error, LDM_FAILED);
    }
    pq_status status = pq_insert(queue, &info, content, &error);
    if (status == PQ_DUPLICATE) {
        ldm_log(LDM_ERROR, "Product already in queue: %s", ldm_describe(&info).text);
        return DUPLICATE;
    }
    if (status != PQ_OK)
        return ldm_fail(&error, status == PQ_TOO_BIG ? BAD_FILE : LDM_FAILED);
    ldm_log_product(&info, false);
    return 0;
}

static int refuse(const char *path)
{
    pq_error error;
    error_fill_system(&error, "cannot read %s", path);
    return ldm_fail(&error, BAD_FILE);
}

static int refuse_changed(const char *path)
{
    ldm_log(LDM_ERROR, "%s changed while it was read", path);
    return BAD_FILE;
}

/* Reads to the end, or until it is clear that the queue will not take it. `file` is NULL for
 * the standard input. */
static int insert_stream(pq *queue, pq_info info, int fd, const char *name, const struct stat *file)
{
    char *content = NULL;
    ssize_t got = 0;
    size_t capacity = 0;
    while (got >= 0 && info.size == capacity && info.size <= pq_limits_of(queue).max_product) {
        capacity = 2 * capacity + 64 * KIB;
        content = must_resize(content, capacity, 1);
        got = read_full(fd, content + info.size, capacity - info.size);
        info.size += (uint64_t)MAX(got, 0);
    }
    int status = got < 0                                ? refuse(name)
                 : file && !file_is_unchanged(fd, file) ? refuse_changed(name)
                                                        : insert(queue, info, content);
    free(content);
    return status;
}

static int insert_mapped(pq *queue, pq_info info, int fd, const char *path)
{
    void *content = mmap(NULL, info.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (content == MAP_FAILED)
        return refuse(path);
    int status = insert(queue, info, content);
    munmap(content, info.size);
    return status;
}

static int insert_file(pq *queue, pq_info info, const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), status = BAD_FILE;
    if (fd < 0)
        return refuse(path);
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode)) {
        ldm_log(LDM_ERROR, "%s is not a regular file", path);
    } else if (file.st_size == 0) {
        ldm_log(LDM_ERROR, "%s is empty", path);
    } else if ((uint64_t)file.st_size < MAP_FROM) {
        status = insert_stream(queue, info, fd, path, &file);
    } else {
        info.size = (uint64_t)file.st_size;
        status = insert_mapped(queue, info, fd, path);
        if (!status && !file_is_unchanged(fd, &file))
            status = refuse_changed(path);
    }
    close(fd);
    return status;
}

static int insert_all(const ldm_args *args, pq *queue, pq_info info)
{
    const char *given = args->flags['p'];
    if (!args->count) {
        info.id = given ? given : "STDIN";
        return insert_stream(queue, info, STDIN_FILENO, "the standard input", NULL);
    }
    int last_failure = 0;
    for (char **path = args->operands; *path && last_failure != LDM_FAILED; path++, info.number++) {
        char *id = given && args->count > 1 ? must_format("%s.%" PRIu64, given, info.number)
                                            : must_copy(given ? given : *path);
        info.id = id;
        int status = insert_file(queue, info, *path);
        last_failure = status ? status : last_failure;
        free(id);
    }
    return last_failure;
}

static int run(const ldm_args *args)
{
    pq_info info = {.digest_kind = PQ_MD5,
                    .signing = args->flags['r']   ? PQ_SIGN_GIVEN
                               : args->flags['i'] ? PQ_SIGN_ID
                                                  : PQ_SIGN_CONTENT};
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
