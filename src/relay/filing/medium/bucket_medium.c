/* In a bucket a file gets a path by a conditional write, and an object says whose it is, so relays
 * that share one need no lock and no common catalogue.
 *
 * A group's files are taken side by side. Each thread has the chooser's lock, but for while it
 * waits for the store. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "product/description.h"
#include "product/file_read.h"
#include "relay/common/parallel.h"
#include "relay/filing/medium/medium.h"
#include "relay/filing/medium/object_file.h"
#include "relay/filing/medium/shelf.h"
#include "relay/s3/transport.h"

#include <stdlib.h>

typedef struct round {
    const chooser *with;
    chooser_step *step;
    uint64_t paths[GROUP_FILES]; /* hashes */
    size_t firsts[GROUP_FILES];  /* of each path */
    group_file *failed;
    int cause;
} round;

static bucket *leave(const chooser *with)
{
    pthread_mutex_unlock(with->lock);
    return with->options->remote;
}

static bool come_back(const chooser *with, bool result)
{
    pthread_mutex_lock(with->lock);
    return result;
}

static void take_path(void *context, size_t index)
{
    round *run = context;
    group *files = run->with->files;
    pthread_mutex_lock(run->with->lock);
    for (size_t first = run->firsts[index], i = first; i < files->file_count && !run->failed; i++) {
        if (run->paths[i] != run->paths[first] || run->step(run->with, &files->files[i]))
            continue;
        run->failed = &files->files[i];
        run->cause = errno;
    }
    pthread_mutex_unlock(run->with->lock);
}

/* Other writers of the catalogue must not wait for the store. */
static void commit(void *context)
{
    const chooser *with = ((round *)context)->with;
    pthread_mutex_lock(with->lock);
    catalogue_commit(with->rows, NULL);
    pthread_mutex_unlock(with->lock);
}

static group_file *each(const chooser *with, chooser_step *step)
{
    round run = {.with = with, .step = step};
    size_t count = 0;
    for (size_t i = 0, first; i < with->files->file_count; i++) {
        const char *path = with->files->files[i].path;
        run.paths[i] = checksum_of(path, strlen(path));
        for (first = 0; run.paths[first] != run.paths[i];)
            first++;
        if (first == i)
            run.firsts[count++] = i;
    }
    parallel_run(&(parallel_job){count, TRANSPORT_WIDTH, take_path, commit, &run});
    errno = run.cause;
    return run.failed;
}

static bool claim(const chooser *with, group_file *file)
{
    leave(with);
    return come_back(with, object_file_claim(file));
}

static bool put(const chooser *with, group_file *file, const occupant *old)
{
    leave(with);
    return come_back(with, object_file_put(file, file->path, old ? old->object.etag : NULL));
}

/* Another relay may have written it since our row was made. */
static bool look(const chooser *with, occupant *old, const group_file *file)
{
    const object_status *object = &old->object;
    if (!come_back(with, object_head(leave(with), file->path, &old->object)))
        return false;
    old->status = object->file;
    old->row = catalogue_at(with->rows, file->path);
    if (object->is_described && !(old->row && metadata_is_of(object, &old->row->info))) {
        free(old->row);
        old->row = catalogue_row_copy(&(catalogue_row){
            .path = file->path, .info = object->info, .mtime = nanoseconds(object->file.st_mtim)});
    }
    if (old->row)
        old->row->shared |= object->shared;
    return true;
}

/* The block only bounds how many large objects are read at once. */
static bool hash_object(bucket *remote, const char *path, const object_status *seen, pq_info *info)
{
    void *block = (uint64_t)seen->file.st_size > MIB ? bucket_take_block(remote) : NULL;
    shelf_file file;
    int cause = shelf_open((shelf){.remote = remote}, path, &file);
    if (!cause)
        cause = strcmp(file.object.etag, seen->etag) != 0 ? EEXIST
                                                          : shelf_hash(&file, info, NULL, NULL);
    shelf_close(&file);
    if (block)
        bucket_return_block(remote, block);
    errno = cause == ENOENT || cause == FILE_CHANGED ? EEXIST : cause;
    return !cause;
}

/* Metadata can tell that they differ; but only the bytes, that they do not. */
static bool has_bytes(bucket *remote, const char *path, const object_status *seen,
                      const pq_info *info, bool *same)
{
    pq_info found = {.digest_kind = info->digest_kind, .signing = PQ_SIGN_GIVEN};
    *same = (uint64_t)seen->file.st_size == info->size &&
            (!seen->is_described || hashes_agree(&seen->info, info));
    if (*same && !hash_object(remote, path, seen, &found))
        return false;
    *same = *same && hashes_agree(&found, info);
    return true;
}

static bool compare(const chooser *with, const group_file *file, const occupant *old, bool *same)
{
    return come_back(with, has_bytes(leave(with), old->path, &old->object, &file->info, same));
}

static bool restate(const chooser *with, group_file *file, occupant *old, const catalogue_row *row,
                    bool follows)
{
    const object_status *object = &old->object;
    follows = follows && !metadata_is_of(object, &file->info);
    if (!follows && row->shared == object->shared)
        return true;
    object_metadata said = {&row->info, follows ? file->mtime : nanoseconds(old->status.st_mtim),
                            follows ? object_file_mode(file) : object->mode, row->shared};
    leave(with);
    if (follows)
        old->status.st_mtim = metadata_timespec(file->mtime);
    return come_back(with, object_file_copy(file, old->path, object, old->path, &said));
}

static bool describe(const chooser *with, const group_file *file, const occupant *old,
                     catalogue_row *row)
{
    *row = aside_describe_unread(file->path, &old->status);
    return come_back(with, hash_object(leave(with), old->path, &old->object, &row->info));
}

static bool copy_to(bucket *remote, group_file *file, const occupant *old, const catalogue_row *row,
                    const char *path)
{
    if (!old)
        return object_file_put(file, path, NULL);
    object_status found;
    const object_status *source = *old->object.etag ? &old->object : &found;
    return (source != &found || object_head(remote, old->path, &found)) &&
           object_file_copy(file, old->path, source, path,
                            &(object_metadata){&row->info, row->mtime, source->mode, row->shared});
}

/* Where other bytes have the wanted name, it gets a number. */
static char *keep_as(bucket *remote, group_file *file, const occupant *old,
                     const catalogue_row *row, const char *wanted)
{
    for (unsigned number = 0;; number++) {
        char *path = number ? must_format("%s.%u", wanted, number) : must_copy(wanted);
        object_status there;
        bool taken = object_head(remote, path, &there), same = !taken;
        bool done = !taken && errno == ENOENT && copy_to(remote, file, old, row, path);
        if (!taken && !done && errno == EEXIST)
            taken = object_head(remote, path, &there);
        done = taken ? has_bytes(remote, path, &there, &row->info, &same) : done;
        if (done && same)
            return path;
        free(path);
        errno = errno == ENOENT ? EEXIST : errno; /* it was the source that had changed */
        if (!done)
            return NULL;
    }
}

static char *keep_version(const chooser *with, group_file *file, const occupant *old,
                          const catalogue_row *row)
{
    char *wanted = aside_version_path(file->path, &row->info);
    char *path = keep_as(leave(with), file, old, row, wanted);
    come_back(with, path);
    free(wanted);
    return path;
}

static char *set_aside(const chooser *with, group_file *file, const char *wanted)
{
    char *path = keep_as(leave(with), file, NULL, &(catalogue_row){.info = file->info}, wanted);
    come_back(with, path);
    return path;
}

static void remove_copy(const chooser *with, const catalogue_row *row)
{
    bucket *remote = leave(with);
    object_status there;
    come_back(with, object_head(remote, row->path, &there) && aside_is_as_filed(&there.file, row) &&
                        object_delete(remote, row->path));
}

const medium bucket_medium = {each,    claim,    look,         put,       compare,
                              restate, describe, keep_version, set_aside, remove_copy};
