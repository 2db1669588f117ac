/* Fetches what the comparison has noted. No file reaches the filer's group until its digest has
 * been checked. */
#include "relay/mirror/pass.h"

#include "base/alloc.h"
#include "base/io.h"
#include "product/file_read.h"
#include "product/hasher.h"
#include "relay/filing/medium/sparse.h"
#include "relay/mirror/partial.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define GROUP_EVERY (20 * MILLISECOND) /* each group has its own syncs, however few its files */
enum { COPIES_TRIED = 8, READ_STEP = 128 * 1024 };

typedef struct fetching {
    mirror_pass *pass;
    hasher *hashing;
    bool any_mends;
    int64_t paced_at;

    /* The file under way. */
    catalogue_row *file; /* NULL: none */
    bool mends, was_resumed;
    uint64_t done;
    char *partial; /* NULL: it is written by the filer */
    int fd;
} fetching;

static bool is_large(const mirror_pass *pass, const pq_info *info)
{
    return pass->partials && info->size >= PARTIAL_FROM;
}

/* STORE may have filed it since the comparison. */
static pq_status ask(void *context, pq_error *error)
{
    fetching *job = context;
    mirror_pass *pass = job->pass;
    uint8_t description[DESCRIPTION_MAX];
    pq_info info;
    if (!pass_next_lacking(pass, description, &info))
        return ferror(pass->lacking) ? error_system(error, "cannot read a temporary file") : PQ_END;
    catalogue_row *mends;
    bool lacks = pass_lacks(pass, &info, &mends);
    job->any_mends |= mends != NULL;
    free(mends);
    mirror_request request = {
        .verb = MIRROR_FETCH, .hash = mirror_fingerprint(&info), .id = info.id, .through = ""};
    if (is_large(pass, &info))
        request.number = MIN(partial_size(pass->partials, request.hash), info.size);
    pass->counts->wanted -= !lacks;
    pass->counts->wanted_bytes -= lacks ? request.number : info.size;
    if (lacks)
        channel_ask(pass->link, &request);
    return PQ_OK;
}

static void close_file(fetching *job, bool keep_partial)
{
    if (job->partial && job->fd >= 0)
        close(job->fd);
    if (job->partial && !keep_partial)
        unlink(job->partial);
    filer_abort(job->pass->files);
    free(job->partial);
    free(job->file);
    job->partial = NULL;
    job->file = NULL;
}

static pq_status hash_what_is_there(fetching *job, pq_error *error)
{
    const client_target *peer = &job->pass->job->peer;
    char bytes[READ_STEP];
    for (uint64_t at = 0, size; at < job->done; at += size) {
        size = MIN(job->done - at, sizeof bytes);
        if (peer->stopped && peer->stopped(peer->context))
            return error_set(error, PQ_INTERRUPTED, "interrupted");
        if (file_read(job->fd, at, bytes, size, NULL) != PQ_OK)
            break; /* it will fail its digest, and be fetched from the start */
        hasher_add(job->hashing, bytes, size);
    }
    return PQ_OK;
}

static pq_status open_partial(fetching *job, uint64_t fingerprint, pq_error *error)
{
    job->partial = partial_path(job->pass->partials, fingerprint);
    if (!job->done)
        unlink(job->partial);
    job->fd = open(job->partial, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (job->fd < 0)
        return error_system(error, "cannot create %s", job->partial);
    return hash_what_is_there(job, error);
}

/* A file that is mended keeps the description that it had here, if it had one. */
static pq_status begin_file(fetching *job, const mirror_request *request, const pq_info *theirs,
                            pq_error *error)
{
    catalogue_row *ours = NULL;
    if (job->any_mends)
        pass_lacks(job->pass, theirs, &ours);
    job->mends = ours;
    job->file = catalogue_row_copy(
        ours && *ours->info.origin ? ours : &(catalogue_row){.path = "", .info = *theirs});
    free(ours);
    job->done = request->number;
    job->was_resumed = request->number;
    pq_status status = hasher_start(job->hashing, &job->file->info, error);
    if (status != PQ_OK)
        return status;
    return is_large(job->pass, theirs) ? open_partial(job, request->hash, error)
                                       : filer_begin(job->pass->files, &job->file->info, error);
}

static pq_status write_partial(fetching *job, usw_blob data, pq_error *error)
{
    bool is_sparse = attribute_text(&job->file->info, "sparse", &(size_t){0});
    if (!(is_sparse ? sparse_write(job->fd, data.bytes, data.size, job->done)
                    : pwrite_all(job->fd, data.bytes, data.size, job->done)))
        return error_system(error, "cannot write %s", job->partial);
    sync_file_range(job->fd, (off_t)job->done, (off_t)data.size, SYNC_FILE_RANGE_WRITE);
    return PQ_OK;
}

static pq_status pace(fetching *job, pq_error *error)
{
    int64_t now = clock_steady();
    if (now - job->paced_at < GROUP_EVERY && !filer_is_full(job->pass->files))
        return PQ_OK;
    job->paced_at = now;
    return filer_pace(job->pass->files, error);
}

/* Files that came before a large one do not wait for its end. */
static pq_status take_data(fetching *job, mirror_request *request, usw_blob data, pq_error *error)
{
    hasher_add(job->hashing, data.bytes, data.size);
    pq_status status = job->partial ? write_partial(job, data, error)
                                    : filer_write(job->pass->files, data.bytes, data.size, error);
    request->number = job->done += data.size;
    job->pass->counts->received += data.size;
    return status == PQ_OK && job->partial ? pace(job, error) : status;
}

static bool has_its_digest(fetching *job)
{
    const pq_info *info = &job->file->info;
    pq_info found = *info;
    return job->done == info->size && hasher_finish(job->hashing, &found, NULL) == PQ_OK &&
           found.checksum == info->checksum &&
           !memcmp(found.digest, info->digest, digest_size(info));
}

static pq_status hand_to_filer(fetching *job, pq_error *error)
{
    filer *files = job->pass->files;
    if (!job->partial)
        return filer_end(files, error);
    if (ftruncate(job->fd, (off_t)job->done) != 0 || fdatasync(job->fd) != 0)
        return error_system(error, "cannot write %s", job->partial);
    return filer_adopt(files, &job->file->info, job->partial, error);
}

/* What was here already may be what spoilt it. Otherwise the peer may have another copy. */
static void ask_again(fetching *job, const mirror_request *request)
{
    mirror_request again = *request;
    again.number = 0;
    again.copy += !job->was_resumed;
    job->pass->counts->wanted_bytes += job->done;
    if (again.copy < COPIES_TRIED)
        channel_ask(job->pass->link, &again);
    else
        pass_fail(job->pass, request->id, "the peer's copies are damaged");
    close_file(job, false);
}

static pq_status end_file(fetching *job, const mirror_request *request, pq_error *error)
{
    mirror_counts *counts = job->pass->counts;
    if (!has_its_digest(job)) {
        ask_again(job, request);
        return PQ_OK;
    }
    pq_status status = hand_to_filer(job, error);
    if (status != PQ_OK)
        return status;
    counts->fetched++;
    counts->bytes += job->done;
    counts->mended += job->mends;
    if (job->mends)
        pass_tell(job->pass, MIRROR_MENDED, request->id, NULL);
    close_file(job, false);
    return pace(job, error);
}

static void give_up(fetching *job, const mirror_request *request, const mirror_reply *reply)
{
    close_file(job, true);
    if (request->copy)
        pass_fail(job->pass, request->id, "the peer's copy is damaged");
    else if (reply->kind == MIRROR_UNABLE)
        pass_fail(job->pass, request->id, reply->body.bytes);
}

static bool is_what_was_asked(const fetching *job, const mirror_request *request,
                              const pq_info *info)
{
    return !strcmp(info->id, request->id) && mirror_fingerprint(info) == request->hash &&
           request->number <= info->size && (!request->number || is_large(job->pass, info));
}

static pq_status take_reply(void *context, mirror_request *request, const mirror_reply *reply,
                            pq_error *error)
{
    fetching *job = context;
    pq_status status = PQ_OK;
    if (reply->kind == MIRROR_ENTRY && job->file)
        return PQ_OK; /* it goes on in a new session */
    if (reply->kind == MIRROR_ENTRY && is_what_was_asked(job, request, &reply->info))
        status = begin_file(job, request, &reply->info, error);
    else if (reply->kind == MIRROR_DATA && job->file &&
             reply->body.size <= job->file->info.size - job->done)
        status = take_data(job, request, reply->body, error);
    else if (reply->kind == MIRROR_DONE && job->file)
        status = end_file(job, request, error);
    else if (reply->kind > MIRROR_DONE)
        give_up(job, request, reply);
    else
        return error_set(error, PQ_INVALID, "the peer's reply does not fit what was asked");
    pass_show_progress(job->pass);
    return status == PQ_OK ? catalogue_commit(job->pass->rows, error) : status;
}

pq_status pass_fetch(mirror_pass *pass, pq_error *error)
{
    fetching job = {.pass = pass};
    pq_status status = hasher_new(&job.hashing, error);
    if (status == PQ_OK)
        status = channel_run(pass->link, &(channel_hooks){ask, take_reply, NULL, &job}, error);
    close_file(&job, true);
    hasher_free(job.hashing);
    if (status == PQ_OK)
        status = catalogue_commit(pass->rows, error);
    pq_status flushed = filer_flush(pass->files, status == PQ_OK ? error : NULL);
    pass->counts->failed += filer_rejected(pass->files);
    return status == PQ_OK ? flushed : status;
}
