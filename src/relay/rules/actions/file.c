#include "relay/rules/actions/actions.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* O_NONBLOCK keeps a FIFO from hanging the rules. */
enum { OPEN_FLAGS = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };

/* A new file is on disk only once its name is, and those of any new folders above it. */
static void sync_name(action_context *shared, int fd, dev_t device, bool new_folders)
{
    if (new_folders)
        file_sync_add_file_system(shared->syncing, fd, device);
    if (file_sync_covers(shared->syncing, device))
        return;
    char *path = must_copy(shared->planned.path), *name = path;
    do {
        name = dirname(name);
        struct stat status;
        int folder = openat(shared->directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0) {
            file_sync_add_file_system(shared->syncing, fd, device);
            continue;
        }
        if (fstat(folder, &status) == 0 && status.st_dev == device)
            file_sync_add(shared->syncing, folder, device);
        close(folder);
    } while (new_folders && strcmp(name, ".") != 0 && strcmp(name, "/") != 0);
    free(path);
}

void act_file_sync(action_context *shared)
{
    struct stat status;
    if (fstatat(shared->directory, shared->planned.path, &status, 0) != 0 ||
        !S_ISREG(status.st_mode) || file_sync_covers(shared->syncing, status.st_dev))
        return;
    int fd = openat(shared->directory, shared->planned.path, OPEN_FLAGS);
    if (fd < 0)
        return;
    file_sync_add(shared->syncing, fd, status.st_dev);
    sync_name(shared, fd, status.st_dev, true);
    close(fd);
}

/* NULL, with errno set, on failure. */
static output *open_output(action_context *shared, rule_action action, mode_t denied,
                           struct stat *status)
{
    const char *path = shared->planned.path;
    output *file = outputs_find(shared->files, action, path);
    if (file && output_stat(file, shared->directory, status))
        return file;
    if (file)
        outputs_close(shared->files, file);

    int fd = openat(shared->directory, path, OPEN_FLAGS | O_CREAT, 0666 & ~denied);
    bool new_folders = fd < 0 && errno == ENOENT;
    if (new_folders && make_folders(shared->directory, path))
        fd = openat(shared->directory, path, OPEN_FLAGS | O_CREAT, 0666 & ~denied);
    if (fd < 0)
        return NULL;
    file = outputs_add(shared->files, action, path, fd);
    file->options = shared->planned.options;
    if (fstat(fd, status) != 0) {
        outputs_close(shared->files, file);
        return NULL;
    }
    if (S_ISREG(status->st_mode) && status->st_size == 0)
        sync_name(shared, fd, status->st_dev, new_folders);
    return file;
}

typedef enum remains { REMAINS_NONE, REMAINS_PART, REMAINS_WHOLE } remains;

/* How much of the record a file has from `offset` on. A part counts only at the file's end. */
static remains compare_record(framing *bytes, int fd, off_t offset)
{
    struct iovec pieces[FRAMING_PIECES];
    char found[16 * KIB];
    framing_rewind(bytes);
    for (int count = 0; count || (count = framing_next(bytes, pieces));) {
        ssize_t size = pread(fd, found, MIN(sizeof found, pieces[0].iov_len), offset);
        if (size == 0)
            return REMAINS_PART;
        if (size < 0 || memcmp(found, pieces[0].iov_base, (size_t)size) != 0)
            return REMAINS_NONE;
        offset += size;
        count = pieces_consume(pieces, count, (size_t)size);
    }
    return REMAINS_WHOLE;
}

/* What an interrupted attempt left. The bytes are compared, since the file may have been replaced
 * or appended to since then. */
static remains find_remains(action_context *shared, off_t size)
{
    if (shared->steps.offset >= (uint64_t)size)
        return REMAINS_NONE;
    int fd = openat(shared->directory, shared->planned.path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return REMAINS_NONE;
    remains left = compare_record(&shared->bytes, fd, (off_t)shared->steps.offset);
    close(fd);
    return left;
}

/* Takes back `written` bytes, unless another writer has appended too. Keeps errno. */
static void undo(int fd, off_t start, uint64_t written)
{
    int cause = errno;
    if (written && lseek(fd, 0, SEEK_END) == start + (off_t)written && ftruncate(fd, start) != 0)
        log_warn("cannot take back a partial append: %s", strerror(errno));
    errno = cause;
}

static bool write_record(action_context *shared, const rule *entry, output *file,
                         const struct stat *status)
{
    bool overwrite = file->options & OPTION_OVERWRITE;
    remains left = overwrite ? REMAINS_NONE : find_remains(shared, status->st_size);
    if (left == REMAINS_WHOLE)
        return true;
    off_t start = overwrite ? 0 : left ? (off_t)shared->steps.offset : status->st_size;
    if (start != status->st_size && ftruncate(file->fd, start) != 0)
        return false;
    rule_progress_note(&shared->steps, shared->steps.action, (uint64_t)start);
    uint64_t written;
    bool flush = file->options & OPTION_FLUSH && entry->action == ACTION_FILE;
    if (context_write(shared, &file->fd, &written) && (!flush || fdatasync(file->fd) == 0))
        return true;
    undo(file->fd, start, written);
    return false;
}

/* Closes a file that is more open than the product's source. False if the wrong users could read
 * it, and only its owner can change that. A file system that keeps no permissions is no reason to
 * stop filing. */
static bool narrow(int fd, const struct stat *status, mode_t denied)
{
    mode_t excess = status->st_mode & denied;
    return !excess || fchmod(fd, status->st_mode & 07777 & ~excess) == 0 || errno != EPERM ||
           status->st_uid == geteuid() || !(excess & 044);
}

static bool write_regular(action_context *shared, const rule *entry, output *file,
                          const struct stat *status)
{
    if (!write_record(shared, entry, file, status))
        return false;
    if (file->sync_group != file_sync_group(shared->syncing))
        file_sync_add(shared->syncing, file->fd, status->st_dev);
    file->sync_group = file_sync_group(shared->syncing);
    return true;
}

/* Whether what may not be written is the place that the rule names, and not one that the id chose
 * below it: no id may hold up the rules. */
static bool is_rules_place_closed(const action_context *shared)
{
    const char *path = shared->planned.path;
    const uint8_t *flags = words_flags(&shared->planned.expanded, path);
    const uint8_t *captured = memchr(flags, BYTE_CAPTURED, strlen(path));
    if (!captured)
        return true;
    char *own = must_format("%.*s_", (int)(captured - flags), path), *folder = dirname(own);
    int failure;
    while ((failure = faccessat(shared->directory, folder, W_OK | X_OK, AT_EACCESS)) &&
           errno == ENOENT && strlen(folder) > 1)
        folder = dirname(folder);
    free(own);
    return failure;
}

static bool is_directory_gone(const action_context *shared)
{
    struct stat status;
    return fstat(shared->directory, &status) != 0 || status.st_nlink == 0;
}

static bool can_clear(const action_context *shared, int cause)
{
    switch (cause) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EIO:
    case ESTALE:
    case ENOTCONN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return true;
    case EROFS:
    case EACCES:
    case EPERM:
        return shared->unattended && is_rules_place_closed(shared);
    case ENOENT:
        return is_directory_gone(shared);
    default:
        return false;
    }
}

static outcome explain_failure(action_context *shared)
{
    int cause = errno;
    if (cause == ETIMEDOUT && context_must_stop(shared))
        return OUTCOME_STOPPED;
    error_fill_system(&shared->trouble, "cannot write %.300s", shared->planned.path);
    return can_clear(shared, cause) ? OUTCOME_BLOCKED : OUTCOME_FAILED;
}

outcome act_file(action_context *shared, const rule *entry, const pq_product *product)
{
    struct stat status;
    mode_t denied = source_umask(&product->info);
    output *file = open_output(shared, entry->action, denied, &status);
    if (!file)
        return explain_failure(shared);
    outcome result = OUTCOME_DONE;
    uint64_t written;
    if (!framing_make(&shared->bytes, entry->action, file->options, product)) {
        error_fill(&shared->trouble, PQ_TOO_BIG, FRAMING_TOO_BIG);
        result = OUTCOME_FAILED;
    } else if (S_ISREG(status.st_mode) && !narrow(file->fd, &status, denied)) {
        error_fill(&shared->trouble, PQ_INVALID,
                   "%.300s is another user's, and more open than the product's source",
                   shared->planned.path);
        result = OUTCOME_FAILED;
    } else if (S_ISREG(status.st_mode) ? !write_regular(shared, entry, file, &status)
                                       : !context_write(shared, &file->fd, &written)) {
        result = explain_failure(shared);
    } else if (file->options & OPTION_LOG) {
        log_always(LOG_LEVEL_INFO, "%s in \"%s\": %s",
                   entry->action == ACTION_FILE ? "Filed" : "StdioFiled", shared->planned.path,
                   ldm_describe(&product->info).text);
    }
    if (result != OUTCOME_DONE || file->options & OPTION_CLOSE)
        outputs_close(shared->files, file);
    return result;
}
