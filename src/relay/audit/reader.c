#include "relay/audit/reader.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "product/file_read.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define SLICE (128 * KIB)
#define FILE_COST (4 * KIB) /* so that a rate also paces empty files, and looks at sizes */
#define REST_LEAST (10 * MILLISECOND)
#define REST_MOST (100 * MILLISECOND) /* between looks at whether to stop */

pq_status audit_reader_open(audit_reader *reader, const audit_job *job, audit_counts *counts,
                            pq_error *error)
{
    *reader = (audit_reader){
        .job = job, .counts = counts, .buffer = must_alloc(1, SLICE), .rested = clock_steady()};
    reader->in = (shelf){job->line->store.directory, bucket_open(&job->line->store)};
    return hasher_new(&reader->hashing, error);
}

void audit_reader_forget(audit_reader *reader)
{
    if (reader->folder)
        close(reader->folder_fd);
    free(reader->folder);
    reader->folder = NULL;
}

void audit_reader_close(audit_reader *reader)
{
    audit_reader_forget(reader);
    bucket_close(reader->in.remote);
    hasher_free(reader->hashing);
    free(reader->buffer);
}

/* Without a rate, a background audit rests for as long as it has worked. */
static int64_t end_of_rest(audit_reader *reader, uint64_t cost, int64_t now)
{
    uint64_t rate = timetable_rate(&reader->job->line->store.audit_rate);
    if (rate)
        return reader->rested =
                   MAX(reader->rested, now - REST_MOST) + (int64_t)(cost * SECOND / rate);
    if (!reader->job->background || now - reader->rested < REST_LEAST)
        return now;
    return reader->rested = now + MIN(now - reader->rested, SECOND);
}

bool audit_pace(audit_reader *reader, uint64_t bytes, uint64_t files)
{
    const audit_job *job = reader->job;
    int64_t now = clock_steady(), end = end_of_rest(reader, bytes ? bytes : FILE_COST, now);
    reader->stopped = reader->is_cut_off || !job->progress(job->context, bytes, files);
    for (; !reader->stopped && end - now >= REST_LEAST; now = clock_steady()) {
        usleep((useconds_t)MIN(end - now, REST_MOST));
        reader->stopped = !job->progress(job->context, 0, 0);
    }
    return !reader->stopped;
}

static bool enter_folder(audit_reader *reader, const char *path)
{
    size_t length = path_folder_length(path);
    if (reader->folder && strncmp(reader->folder, path, length) == 0 && !reader->folder[length])
        return true;
    audit_reader_forget(reader);
    reader->folder_fd =
        safe_path_open(reader->job->line->store.directory, path, length, NULL, NULL);
    if (reader->folder_fd >= 0)
        reader->folder = must_format("%.*s", (int)length, path);
    return reader->folder;
}

static int last_cause(void)
{
    return errno == ENOTDIR || errno == ELOOP || errno == ENXIO ? ENOENT : errno;
}

int audit_stat(audit_reader *reader, const char *path, struct stat *file)
{
    if (reader->in.remote) {
        if (!object_head(reader->in.remote, path, &reader->object))
            return errno;
        *file = reader->object.file;
        return 0;
    }
    if (!enter_folder(reader, path) ||
        fstatat(reader->folder_fd, path_name(path), file, AT_SYMLINK_NOFOLLOW) != 0)
        return last_cause();
    return S_ISREG(file->st_mode) ? 0 : ENOENT;
}

static int hash(audit_reader *reader, shelf_file *file, pq_info *info)
{
    uint64_t size = (uint64_t)file->status.st_size;
    info->signing = PQ_SIGN_GIVEN;
    if (hasher_start(reader->hashing, info, NULL) != PQ_OK)
        return ENOTSUP;
    for (info->size = 0; info->size < size;) {
        size_t count = MIN(size - info->size, SLICE);
        int cause = shelf_read(file, info->size, reader->buffer, count);
        if (cause == FILE_CHANGED && file->remote) /* it is another's now, for the next audit */
            return ECANCELED;
        if (cause == FILE_CHANGED)
            break;
        if (cause)
            return cause;
        hasher_add(reader->hashing, reader->buffer, count);
        info->size += count;
        if (!audit_pace(reader, count, 0))
            return ECANCELED;
    }
    return hasher_finish(reader->hashing, info, NULL) == PQ_OK ? 0 : ENOTSUP;
}

static int read_object(audit_reader *reader, const char *path, struct stat *file, pq_info *info)
{
    shelf_file content;
    int cause = shelf_open(reader->in, path, &content);
    *file = content.status;
    metadata_copy(&reader->object, &content.object);
    if (!cause)
        cause = hash(reader, &content, info);
    shelf_close(&content);
    return cause;
}

int audit_read(audit_reader *reader, const char *path, struct stat *file, pq_info *info)
{
    if (reader->in.remote)
        return read_object(reader, path, file, info);
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = enter_folder(reader, path) ? openat(reader->folder_fd, path_name(path), flags) : -1;
    if (fd < 0)
        return last_cause();
    int cause = fstat(fd, file) != 0     ? errno
                : S_ISREG(file->st_mode) ? hash(reader, &(shelf_file){*file, .fd = fd}, info)
                                         : ENOENT;
    if (reader->job->background)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
    return cause;
}

void audit_note_unreadable(audit_reader *reader, const char *path, int cause)
{
    if (cause == ECOMM && (!*path || shelf_stat(reader->in, DOT_FILE, &(struct stat){0}))) {
        reader->stopped = reader->is_cut_off = true;
        return;
    }
    log_warn("cannot read %s/%s: %s", reader->in.top, path,
             shelf_explain(reader->in, cause).message);
    reader->counts->unreadable++;
}
