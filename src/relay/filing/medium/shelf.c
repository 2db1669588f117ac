#include "relay/filing/medium/shelf.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/io.h"
#include "base/text.h"
#include "product/file_read.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"
#include "relay/filing/dot_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { HASH_STEP = 64 * 1024 };

static int last_cause(void)
{
    return errno == ENOTDIR || errno == ELOOP || errno == ENXIO ? ENOENT : errno;
}

/* With no `fd` it only looks. */
static int find_in_folder(const char *top, const char *path, struct stat *status, int *fd)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int folder = safe_path_open(top, path, path_folder_length(path), NULL, NULL);
    if (folder < 0)
        return last_cause();
    bool found = fd ? (*fd = openat(folder, path_name(path), flags)) >= 0 && fstat(*fd, status) == 0
                    : fstatat(folder, path_name(path), status, AT_SYMLINK_NOFOLLOW) == 0;
    int cause = !found ? last_cause() : S_ISREG(status->st_mode) ? 0 : ENOENT;
    close(folder);
    return cause;
}

int shelf_stat(shelf from, const char *path, struct stat *status)
{
    if (!from.remote)
        return find_in_folder(from.top, path, status, NULL);
    object_status object;
    if (!object_head(from.remote, path, &object))
        return errno;
    *status = object.file;
    return 0;
}

int shelf_open(shelf from, const char *path, shelf_file *file)
{
    *file = (shelf_file){.fd = -1, .remote = from.remote};
    if (!from.remote)
        return find_in_folder(from.top, path, &file->status, &file->fd);
    file->path = must_copy(path);
    if (!object_get(from.remote, path, NULL, 0, &file->window, &file->object))
        return errno;
    file->status = file->object.file;
    return 0;
}

void shelf_close(shelf_file *file)
{
    close_quietly(file->fd);
    reply_free(&file->window);
    free(file->path);
    *file = (shelf_file){.fd = -1};
}

static int move_window(shelf_file *file, uint64_t offset)
{
    reply_free(&file->window);
    file->window_at = offset;
    if (object_get(file->remote, file->path, file->object.etag, offset, &file->window, NULL))
        return file->window.size ? 0 : FILE_CHANGED;
    return errno == ECOMM ? ECOMM : FILE_CHANGED;
}

int shelf_read(shelf_file *file, uint64_t offset, void *to, size_t size)
{
    pq_error error;
    if (!file->remote)
        return file_read(file->fd, offset, to, size, &error) == PQ_OK ? 0 : error.system_errno;
    for (size_t done = 0, step; done < size; done += step, offset += step) {
        int cause = offset - file->window_at < file->window.size ? 0 : move_window(file, offset);
        if (cause)
            return cause;
        step = MIN(size - done, file->window_at + file->window.size - offset);
        memcpy((char *)to + done, file->window.body + (offset - file->window_at), step);
    }
    return 0;
}

int shelf_hash(shelf_file *file, pq_info *info, bool (*stopped)(void *), void *context)
{
    char bytes[HASH_STEP];
    hasher *hashing = NULL;
    info->size = (uint64_t)file->status.st_size;
    int cause = hasher_new(&hashing, NULL) == PQ_OK && hasher_start(hashing, info, NULL) == PQ_OK
                    ? 0
                    : ENOTSUP;
    for (uint64_t at = 0, step; !cause && at < info->size; at += step) {
        step = MIN(info->size - at, sizeof bytes);
        cause = stopped && stopped(context) ? EINTR : shelf_read(file, at, bytes, step);
        if (!cause)
            hasher_add(hashing, bytes, step);
    }
    if (!cause && hasher_finish(hashing, info, NULL) != PQ_OK)
        cause = ENOTSUP;
    hasher_free(hashing);
    return cause;
}

bool shelf_has_bytes(shelf_file *file, const pq_info *info, bool (*stopped)(void *), void *context)
{
    char bytes[HASH_STEP];
    checksum *sum = checksum_new();
    bool whole = sum && (uint64_t)file->status.st_size == info->size;
    for (uint64_t at = 0, size; whole && at < info->size; at += size) {
        size = MIN(info->size - at, sizeof bytes);
        whole = !(stopped && stopped(context)) && shelf_read(file, at, bytes, size) == 0;
        if (whole)
            checksum_add(sum, bytes, size);
    }
    whole = whole && checksum_value(sum) == info->checksum;
    if (sum)
        checksum_free(sum);
    return whole;
}

bool shelf_is_there(shelf from, const char *catalogue_file)
{
    return from.remote ? shelf_stat(from, DOT_FILE, &(struct stat){0}) == 0
                       : dot_file_has_listed(from.top, catalogue_file);
}

pq_error shelf_explain(shelf from, int cause)
{
    pq_error error = {.status = PQ_SYSTEM, .system_errno = cause};
    text_copy(error.message, sizeof error.message,
              cause == FILE_CHANGED ? "it has changed" : strerror(cause));
    bucket_explain(from.remote, &error);
    return error;
}
