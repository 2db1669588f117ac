#include "relay/s3/upload.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "relay/common/path_template.h"
#include "relay/s3/multipart.h"
#include "relay/s3/sign.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#define STAGED_PREFIX TEMPORARY_PREFIX "upload-"

struct upload {
    bucket *remote;
    char *aim, *headers;
    pthread_mutex_t beginning; /* held while a chunk is begun, and taken before the other */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    journal notes;
    size_t sending;
    int cause; /* of the first failure */
};

typedef struct part_job {
    upload *up;
    size_t part, size;
    void *block;
} part_job;

upload *upload_open(bucket *remote, const char *journal_file, journal_mode mode)
{
    upload *up = must_alloc(1, sizeof *up);
    up->remote = remote;
    pthread_mutex_init(&up->beginning, NULL);
    pthread_mutex_init(&up->lock, NULL);
    pthread_cond_init(&up->changed, NULL);
    if (journal_open(&up->notes, journal_file, mode))
        return up;
    upload_close(up);
    return NULL;
}

static void await_parts(upload *up)
{
    pthread_mutex_lock(&up->lock);
    while (up->sending)
        pthread_cond_wait(&up->changed, &up->lock);
    pthread_mutex_unlock(&up->lock);
}

void upload_close(upload *up)
{
    if (!up)
        return;
    await_parts(up);
    journal_close(&up->notes);
    pthread_cond_destroy(&up->changed);
    pthread_mutex_destroy(&up->lock);
    pthread_mutex_destroy(&up->beginning);
    free(up->aim);
    free(up->headers);
    free(up);
}

static bool is_staged(const char *path)
{
    return strncmp(path, STAGED_PREFIX, strlen(STAGED_PREFIX)) == 0;
}

static multipart multipart_of(upload *up, size_t chunk)
{
    const journal_chunk *known = journal_chunk_at(&up->notes, chunk);
    multipart one = {.remote = up->remote, .path = known->path};
    text_copy(one.id, sizeof one.id, known->id ? known->id : "");
    return one;
}

static bool clear(upload *up)
{
    bool done = true;
    await_parts(up);
    for (size_t i = 0; done && i < up->notes.chunk_count; i++) {
        multipart one = multipart_of(up, i);
        done = !one.path || ((up->notes.chunks[i].is_complete || multipart_abort(&one)) &&
                             (!is_staged(one.path) || object_delete(up->remote, one.path)));
    }
    return done && unlink(up->notes.file) == 0;
}

/* Under another name, since it must not be taken up again. */
void upload_discard(upload *up, const char *folder)
{
    int cause = errno;
    if (up && !clear(up)) {
        char *litter = journal_new_name(folder);
        rename(up->notes.file, litter);
        free(litter);
    }
    upload_close(up);
    errno = cause;
}

bool upload_sweep(bucket *remote, const char *folder)
{
    DIR *listing = opendir(folder);
    bool done = true;
    for (const struct dirent *entry; done && listing && (entry = readdir(listing));) {
        if (fnmatch("*" JOURNAL_SUFFIX, entry->d_name, 0) != 0)
            continue;
        char *file = must_format("%s/%s", folder, entry->d_name);
        upload *up = upload_open(remote, file, JOURNAL_EXISTING);
        done = !up || clear(up);
        upload_close(up);
        free(file);
    }
    if (listing)
        closedir(listing);
    return done;
}

void upload_aim(upload *up, const char *path, const char *headers)
{
    up->aim = must_copy(path);
    up->headers = must_copy(headers);
}

static char *staged_path(void)
{
    uint8_t name[16];
    char hex[2 * sizeof name + 1];
    random_fill(name, sizeof name);
    return must_format(STAGED_PREFIX "%s", hex_encode(hex, name, sizeof name));
}

static bool create_at(upload *up, size_t chunk, const char *path, const char *headers)
{
    multipart one = {.remote = up->remote, .path = path};
    pthread_mutex_lock(&up->lock);
    bool done = journal_note_path(&up->notes, chunk, path);
    pthread_mutex_unlock(&up->lock);
    if (!done || !multipart_create(&one, headers))
        return false;
    pthread_mutex_lock(&up->lock);
    done = journal_note_id(&up->notes, chunk, one.id);
    pthread_mutex_unlock(&up->lock);
    return done;
}

static bool begin_chunk(upload *up, size_t chunk, const multipart *earlier)
{
    object_status there;
    if (earlier->path && !multipart_abort(earlier))
        return false;
    if (up->aim && !object_head(up->remote, up->aim, &there)) {
        if (errno == ENOENT && create_at(up, chunk, up->aim, up->headers))
            return true;
        if (errno != EINVAL)
            return false;
    }
    char *path = staged_path();
    bool done = create_at(up, chunk, path, "");
    free(path);
    return done;
}

const char *upload_begin_direct(upload *up, const char *path, const char *headers)
{
    return create_at(up, 0, path, headers) ? up->notes.chunks->id : NULL;
}

/* The first part to come begins it. */
static bool find_chunk(upload *up, size_t chunk, multipart *one)
{
    pthread_mutex_lock(&up->beginning);
    bool done = true;
    do {
        pthread_mutex_lock(&up->lock);
        *one = multipart_of(up, chunk);
        errno = up->cause;
        pthread_mutex_unlock(&up->lock);
        done = !errno;
    } while (done && !*one->id && (done = begin_chunk(up, chunk, one)));
    pthread_mutex_lock(&up->lock);
    up->cause = up->cause || done ? up->cause : errno;
    pthread_mutex_unlock(&up->lock);
    pthread_mutex_unlock(&up->beginning);
    return done;
}

static bool has_hash(const upload *up, size_t part, const uint8_t *sha256)
{
    return part < up->notes.part_count && up->notes.etags[part] &&
           up->notes.hashes[part] == load64(sha256);
}

bool upload_has_part(const upload *up, size_t part, const void *bytes, size_t size)
{
    uint8_t sha256[SHA256_SIZE];
    sha256_of(bytes, size, sha256);
    return has_hash(up, part, sha256);
}

static bool send_unless_there(const part_job *job)
{
    upload *up = job->up;
    uint8_t sha256[SHA256_SIZE];
    sha256_of(job->block, job->size, sha256);
    pthread_mutex_lock(&up->lock);
    bool done = has_hash(up, job->part, sha256);
    pthread_mutex_unlock(&up->lock);
    multipart one;
    if (done || !find_chunk(up, job->part / JOURNAL_CHUNK_PARTS, &one))
        return done;
    char *etag = multipart_send(&one, job->part % JOURNAL_CHUNK_PARTS,
                                (object_content){job->block, job->size, sha256});
    pthread_mutex_lock(&up->lock);
    done = etag && journal_note_part(&up->notes, job->part, load64(sha256), etag);
    pthread_mutex_unlock(&up->lock);
    free(etag);
    return done;
}

static void end_part(part_job *job, int cause)
{
    upload *up = job->up;
    bucket_return_block(up->remote, job->block);
    free(job);
    pthread_mutex_lock(&up->lock);
    up->cause = up->cause ? up->cause : cause;
    up->sending--;
    pthread_cond_broadcast(&up->changed);
    pthread_mutex_unlock(&up->lock);
}

static void *send_part(void *job)
{
    end_part(job, send_unless_there(job) ? 0 : errno);
    return NULL;
}

bool upload_send(upload *up, size_t part, void *block, size_t size)
{
    part_job *job = must_alloc(1, sizeof *job);
    *job = (part_job){up, part, size, block};
    pthread_mutex_lock(&up->lock);
    int cause = up->cause;
    up->sending++;
    pthread_mutex_unlock(&up->lock);
    pthread_t thread;
    if (cause)
        end_part(job, cause);
    else if (thread_start(&thread, send_part, job, NULL) == PQ_OK)
        pthread_detach(thread);
    else
        send_part(job);
    errno = cause;
    return !cause;
}

bool upload_is_sending(upload *up)
{
    pthread_mutex_lock(&up->lock);
    bool is_sending = up->sending;
    pthread_mutex_unlock(&up->lock);
    return is_sending;
}

bool upload_wait(upload *up)
{
    await_parts(up);
    errno = up->cause;
    return !up->cause && fdatasync(up->notes.fd) == 0;
}

const char *upload_path(upload *up, size_t chunk)
{
    return journal_chunk_at(&up->notes, chunk)->path;
}

bool upload_is_direct(upload *up)
{
    return upload_path(up, 0) && !is_staged(upload_path(up, 0));
}

static bool complete_chunk(upload *up, size_t chunk, uint64_t size, const char *over)
{
    multipart one = multipart_of(up, chunk);
    size_t first = chunk * JOURNAL_CHUNK_PARTS;
    size_t count = MIN(round_up(size, BUCKET_PART) / BUCKET_PART - first, JOURNAL_CHUNK_PARTS);
    errno = ENOENT;
    return *one.id && first + count <= up->notes.part_count &&
           multipart_complete(&one, up->notes.etags + first, count, over, is_staged(one.path));
}

bool upload_complete(upload *up, uint64_t size, const char *over)
{
    if (!complete_chunk(up, 0, size, over))
        return false;
    upload_note_complete(up);
    return true;
}

void upload_note_complete(upload *up)
{
    journal_note_complete(&up->notes, 0); /* it only spares a request */
}

/* An upload that has gone may have been completed by a try whose reply was lost. */
bool upload_finish(upload *up, uint64_t size)
{
    object_status there;
    for (size_t chunk = 0; chunk * UPLOAD_CHUNK < size; chunk++) {
        bool was_complete = journal_chunk_at(&up->notes, chunk)->is_complete;
        errno = ENOENT;
        bool done = (!was_complete && complete_chunk(up, chunk, size, NULL)) ||
                    (errno == ENOENT && upload_path(up, chunk) &&
                     object_head(up->remote, upload_path(up, chunk), &there));
        if (!done || (!was_complete && !journal_note_complete(&up->notes, chunk)))
            return false;
    }
    return true;
}
