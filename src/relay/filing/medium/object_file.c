#include "relay/filing/medium/object_file.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "relay/filing/dot_file.h"
#include "relay/s3/copy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

typedef struct object_file {
    bucket *remote;
    char *home;
    mode_t mode;
    char *bytes; /* all of a small one; else a block, or NULL */
    uint64_t written;
    bool is_large, is_adopted, has_missed;
    upload *up;
} object_file;

static object_file *attach(const filer_options *options, group_file *file, mode_t mode)
{
    object_file *self = file->object = must_alloc(1, sizeof *self);
    self->remote = options->remote;
    self->home = dot_file_folder(options->directory, options->catalogue);
    self->mode = mode;
    return self;
}

bool object_file_is_small(const group_file *file)
{
    return !file->object->is_large;
}

mode_t object_file_mode(const group_file *file)
{
    return file->object->mode;
}

static char *headers_of(const group_file *file)
{
    return metadata_headers(
        &(object_metadata){&file->info, file->mtime, file->object->mode, false});
}

/* The journal's name follows from all that the object would be, so that a second try finds it. */
static bool open_upload(const group_file *file, bool aims)
{
    object_file *self = file->object;
    char *headers = headers_of(file);
    uint64_t name = checksum_seeded(headers, strlen(headers),
                                    checksum_of(file->path, aims ? strlen(file->path) : 0));
    mkdir(self->home, 0777);
    do {
        char *path = must_format("%s/%016" PRIx64 JOURNAL_SUFFIX, self->home, name++);
        self->up = upload_open(self->remote, path, JOURNAL_CREATE);
        free(path);
    } while (!self->up && errno == EWOULDBLOCK);
    if (self->up && aims)
        upload_aim(self->up, file->path, headers);
    free(headers);
    return self->up;
}

bool object_file_begin(const filer_options *options, group_file *file, mode_t mode, bool may_aim)
{
    object_file *self = attach(options, file, mode);
    self->is_large = file->info.size > BUCKET_PART;
    if (!self->is_large)
        self->bytes = must_resize(NULL, file->info.size + 1, 1);
    return !self->is_large ||
           open_upload(file, may_aim && !file->fault && file->info.size <= UPLOAD_CHUNK);
}

bool object_file_adopt(const filer_options *options, group_file *file, mode_t mode, const char *run)
{
    object_file *self = attach(options, file, mode);
    char *path = must_format("%s" JOURNAL_SUFFIX, run);
    self->is_large = self->is_adopted = true;
    self->up = upload_open(self->remote, path, JOURNAL_PEEK);
    free(path);
    return self->up;
}

void object_file_finish(group_file *file)
{
    object_file *self = file->object;
    if (self->is_adopted)
        return;
    upload_discard(self->up, self->home);
    self->up = NULL;
}

static bool unless_lost(group_file *file, bool done)
{
    if (done || errno != ENOENT)
        return done;
    object_file_finish(file);
    return bucket_fail(file->object->remote, "the store has dropped the upload of %s",
                       file->info.id);
}

static bool send_block(group_file *file)
{
    object_file *self = file->object;
    uint64_t part = (self->written - 1) / BUCKET_PART;
    char *block = self->bytes;
    self->bytes = NULL;
    return unless_lost(file,
                       upload_send(self->up, part, block, self->written - part * BUCKET_PART));
}

/* Bytes past its size are left out: the filer will not end it. */
bool object_file_write(group_file *file, const void *bytes, size_t size)
{
    object_file *self = file->object;
    size = MIN(size, file->info.size - self->written);
    for (size_t done = 0, step; done < size; done += step) {
        size_t at = self->written % BUCKET_PART;
        step = MIN(size - done, BUCKET_PART - at);
        if (!self->bytes)
            self->bytes = bucket_take_block(self->remote);
        memcpy(self->bytes + at, (const char *)bytes + done, step);
        self->written += step;
        if (self->is_large && at + step == BUCKET_PART && !send_block(file))
            return false;
    }
    return true;
}

bool object_file_end(group_file *file)
{
    return !file->object->is_large || !file->object->bytes || send_block(file);
}

static bool put_small(const group_file *file, const char *path, const char *over)
{
    const pq_info *info = &file->info;
    char *headers = headers_of(file);
    bool done = object_put(file->object->remote, path, headers,
                           (object_content){file->object->bytes, info->size,
                                            info->digest_kind == PQ_SHA256 ? info->digest : NULL},
                           over);
    free(headers);
    return done;
}

static bool put_staged(const group_file *file, const char *path, const char *over)
{
    const object_file *self = file->object;
    char *headers = headers_of(file);
    bool done = (self->is_adopted || upload_finish(self->up, file->info.size)) &&
                copy_object(self->remote,
                            &(copy_order){path, headers, over, file->info.size, .staged = self->up},
                            self->home);
    free(headers);
    return done;
}

bool object_file_put(group_file *file, const char *path, const char *over)
{
    object_file *self = file->object;
    if (!self->is_large)
        return put_small(file, path, over);
    if (!self->is_adopted && !upload_wait(self->up))
        return unless_lost(file, false);
    if (!upload_is_direct(self->up))
        return unless_lost(file, put_staged(file, path, over));
    if (!strcmp(path, file->path))
        return unless_lost(file, upload_complete(self->up, file->info.size, over));
    self->has_missed = true;
    object_file_finish(file);
    return bucket_fail(self->remote, "the path of %s was taken while it was sent", file->info.id);
}

/* A copy is too dear to make on the chance. An upload that has gone may have been completed. */
bool object_file_claim(group_file *file)
{
    object_file *self = file->object;
    if (!self->is_large)
        return put_small(file, file->path, NULL);
    if (!self->is_adopted && !upload_wait(self->up))
        return unless_lost(file, false);
    errno = EEXIST;
    if (upload_is_direct(self->up) && upload_complete(self->up, file->info.size, NULL))
        return true;
    errno = errno == ENOENT ? EEXIST : errno;
    return false;
}

bool object_file_copy(const group_file *file, const char *source, const object_status *seen,
                      const char *path, const object_metadata *said)
{
    char *headers = metadata_headers(said);
    copy_order order = {path,
                        headers,
                        !strcmp(source, path) ? seen->etag : NULL,
                        (uint64_t)seen->file.st_size,
                        .source = source,
                        seen->etag};
    bool done = copy_object(file->object->remote, &order, file->object->home);
    free(headers);
    errno = errno == ENOENT ? EEXIST : errno;
    return done;
}

bool object_file_missed(const group_file *file)
{
    return file->object && file->object->has_missed;
}

void object_file_free(group_file *file)
{
    object_file *self = file->object;
    if (!self)
        return;
    if (!self->is_large)
        free(self->bytes);
    else if (self->bytes)
        bucket_return_block(self->remote, self->bytes);
    upload_close(self->up);
    free(self->home);
    free(self);
    file->object = NULL;
}
