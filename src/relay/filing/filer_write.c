#include "relay/filing/filer_state.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"
#include "product/description.h"
#include "product/file_state.h"
#include "relay/common/log.h"
#include "relay/filing/archive_flag.h"
#include "relay/filing/medium/object_file.h"
#include "relay/filing/medium/sparse.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SLICE (256 * KIB)     /* summed, then written while it is still in the cache */
#define WRITE_AHEAD (4 * MIB) /* the disk starts on each such run at once */

static int64_t attribute_or_zero(const pq_info *info, const char *key)
{
    int64_t value;
    return attribute_number(info, key, &value) ? value : 0;
}

static void read_attributes(current *now, const pq_info *info, mode_t chosen_mode)
{
    int64_t mtime = 0, mode = chosen_mode;
    now->has_mtime = attribute_number(info, "mtime", &mtime);
    now->mtime.tv_sec = mtime / SECOND - (mtime % SECOND < 0);
    now->mtime.tv_nsec = (mtime % SECOND + SECOND) % SECOND * 1000 +
                         (long)((uint64_t)attribute_or_zero(info, "ns") % 1000);
    now->is_sparse = attribute_or_zero(info, "sparse");
    now->has_mode = chosen_mode || attribute_number(info, "mode", &mode);
    now->mode = (mode_t)(mode & 0777);
    if (!chosen_mode) {
        now->group_depth = attribute_or_zero(info, "no-group");
        now->others_depth = attribute_or_zero(info, "no-others");
    }
}

void filer_abort(filer *files)
{
    if (files->now.file)
        group_drop(files->now.file);
    files->now.file = NULL;
}

pq_status filer_drop(filer *files, pq_status status)
{
    filer_abort(files);
    return status;
}

static pq_status fail_writing(filer *files, pq_error *error)
{
    error_fill_system(error, "cannot write %s/%s", files->options.directory, files->now.file->path);
    bucket_explain(files->options.remote, error);
    return filer_drop(files, PQ_SYSTEM);
}

pq_status filer_begin_run(filer *files, const pq_info *info, const char *run, pq_error *error)
{
    if (filer_is_full(files))
        return error_set(error, PQ_BUSY, "the group must be committed first");
    if (!files->writing->file_count) /* folders opened for a failed product may be stale by now */
        group_clear(files->writing);
    if (!files->writing->file_count && !files->options.remote &&
        !archive_flag_set(files->options.directory))
        log_warn(
            "cannot mark %s as an archive, so scour ages its files from their sources' times: %s",
            files->options.directory, strerror(errno));
    current *now = &files->now;
    group_file *file = &files->writing->files[files->writing->file_count];
    *now = (current){.file = file};
    *file = (group_file){.description = must_alloc(1, description_size(info)), .fd = -1};
    description_decode(file->description, description_encode(info, file->description), &file->info);
    memcpy(file->sha256, info->digest, sizeof file->sha256);
    read_attributes(now, info, files->options.mode);
    checksum_reset(files->sum);
    if (filer_needs_sha256(files) &&
        hasher_start(files->hashing, &(pq_info){.signing = PQ_SIGN_GIVEN}, error) != PQ_OK)
        return filer_drop(files, PQ_INVALID);
    pq_status status = filer_create(files, run, error);
    if (status != PQ_OK || file->object)
        return status == PQ_OK ? PQ_OK : filer_drop(files, status);
    now->is_sparse = now->is_sparse && ftruncate(file->fd, (off_t)info->size) == 0;
    now->is_direct = !now->is_sparse && direct_start(&files->uncached, file->fd, info->size);
    return PQ_OK;
}

pq_status filer_begin(filer *files, const pq_info *info, pq_error *error)
{
    return filer_begin_run(files, info, NULL, error);
}

static bool write_slice(filer *files, const char *bytes, size_t size)
{
    const current *now = &files->now;
    if (now->file->object)
        return object_file_write(now->file, bytes, size);
    if (now->is_direct)
        return direct_write(&files->uncached, bytes, size);
    return now->is_sparse ? sparse_write(now->file->fd, bytes, size, now->written)
                          : write_all(now->file->fd, bytes, size);
}

pq_status filer_write(filer *files, const void *bytes, size_t size, pq_error *error)
{
    current *now = &files->now;
    for (size_t done = 0, slice; done < size; done += slice) {
        const char *from = (const char *)bytes + done;
        slice = MIN(size - done, SLICE);
        checksum_add(files->sum, from, slice);
        if (filer_needs_sha256(files))
            hasher_add(files->hashing, from, slice);
        if (!write_slice(files, from, slice))
            return fail_writing(files, error);
        now->written += slice;
        if (!now->is_direct && !now->file->object && now->written - now->started >= WRITE_AHEAD) {
            sync_file_range(now->file->fd, (off_t)now->started,
                            (off_t)(now->written - now->started), SYNC_FILE_RANGE_WRITE);
            now->started = now->written;
        }
    }
    return PQ_OK;
}

/* A file system that keeps neither is no reason to stop filing. But NFS writes the file out for
 * these calls, and may report a failed write here. */
static bool is_harmless(int result)
{
    return result == 0 || (errno != EIO && errno != ENOSPC && errno != EDQUOT && errno != ESTALE);
}

static bool set_attributes(const current *now)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, now->mtime};
    struct stat status;
    if ((now->has_mode && !is_harmless(fchmod(now->file->fd, now->mode))) ||
        (now->has_mtime && !is_harmless(futimens(now->file->fd, times))) ||
        fstat(now->file->fd, &status) != 0)
        return false;
    now->file->mtime = nanoseconds(status.st_mtim);
    return true;
}

pq_status filer_add_to_group(filer *files, pq_error *error)
{
    current *now = &files->now;
    bool is_written = now->file->object ? object_file_end(now->file)
                                        : (!now->is_direct || direct_finish(&files->uncached)) &&
                                              set_attributes(now);
    if (!is_written || !group_add(files->writing))
        return fail_writing(files, error);
    files->writing->has_private |= now->has_mode && !(now->mode & S_IROTH);
    now->file = NULL;
    return PQ_OK;
}

pq_status filer_end(filer *files, pq_error *error)
{
    current *now = &files->now;
    group_file *file = now->file;
    if (now->written != file->info.size || checksum_value(files->sum) != file->info.checksum)
        return filer_drop(files, error_set(error, PQ_DAMAGED,
                                           "the bytes for %s fail their checksum", file->path));
    if (filer_needs_sha256(files)) {
        pq_info hashed = {.digest_kind = PQ_SHA256, .signing = PQ_SIGN_GIVEN};
        if (hasher_finish(files->hashing, &hashed, error) != PQ_OK)
            return filer_drop(files, PQ_SYSTEM);
        memcpy(file->sha256, hashed.digest, sizeof file->sha256);
    }
    return filer_add_to_group(files, error);
}
