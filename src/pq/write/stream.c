/* Files of any size, for callers that may wait. With a known size, bytes go straight into drafts.
 * Otherwise they are kept until it is clear that they must be cut: the latest in memory, and the
 * rest in a nameless file beside the queue. From then on only one segment is kept. */
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/from_file.h"
#include "pq/reserved.h"
#include "pq/write/cutting.h"
#include "pq/write/draft.h"

#include <assert.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define BUFFER (8 * MIB) /* a multiple of every cut size */
#define PIECE (64 * KIB)

struct pq_stream {
    pq *queue;
    pq_info info; /* points into `description` */
    uint64_t split, cut, written;
    bool failed; /* then it must not end as if it were whole */
    cutter *cutting;
    pq_draft *draft;
    uint8_t *buffer; /* NULL if the size is known */
    size_t held;
    int spool;
    uint64_t spooled;
    uint8_t description[DESCRIPTION_MAX];
};

pq_status pq_insert_file(pq *queue, pq_info *info, int fd, uint64_t split, pq_error *error)
{
    struct stat before;
    if (fstat(fd, &before) != 0)
        return error_system(error, "cannot examine the file");
    if (!S_ISREG(before.st_mode))
        return error_set(error, PQ_INVALID, "it is no regular file: use pq_stream_open()");
    pq_file file = {.queue = queue,
                    .fd = fd,
                    .status = &before,
                    .info = *info,
                    .may_cut = true,
                    .split = split};
    pq_status status = pq_check_readable(queue, (uint64_t)before.st_size, error);
    while (status == PQ_OK && (status = pq_file_step(&file, error)) == PQ_AGAIN)
        status = PQ_OK;
    pq_file_abort(&file);
    *info = file.info;
    return status;
}

pq_status pq_stream_open(pq *queue, const pq_info *info, uint64_t split, pq_stream **opened,
                         pq_error *error)
{
    pq_info full = *info;
    pq_status status = defaults_apply(&queue->defaults, &full, clock_wall(), error);
    if (status != PQ_OK || (status = pq_check_readable(queue, full.size, error)) != PQ_OK)
        return status;
    if (full.size >> 62)
        return error_set(error, PQ_TOO_BIG, "too big: a file has less than 2^62 bytes");
    pq_stream *stream = calloc(1, sizeof *stream);
    if (!stream || (!full.size && !(stream->buffer = malloc(BUFFER)))) {
        free(stream);
        return error_system(error, "cannot start a file");
    }
    stream->queue = queue;
    stream->split = split;
    stream->cut = segment_cut_size(queue->limits.max_product, split);
    stream->spool = -1;
    description_keep(&full, stream->description, &stream->info);
    status =
        cutting_choose(queue, &stream->info, CUT_NEW, full.size, split, &stream->cutting, error);
    if (status == PQ_OK && full.size && !stream->cutting)
        status = pq_reserve(queue, &stream->info, &stream->draft, error);
    if (status == PQ_OK)
        *opened = stream;
    else
        pq_stream_abort(stream);
    return status;
}

void pq_stream_abort(pq_stream *stream)
{
    if (!stream)
        return;
    pq_abort(stream->draft);
    cutter_free(stream->cutting);
    if (stream->spool >= 0)
        close(stream->spool);
    free(stream->buffer);
    free(stream);
}

/* For bytes that are cut. `left` counts these and all that follow; UINT64_MAX: many. A segment is
 * committed once it is full, but for the last. */
static pq_status put(pq_stream *stream, const uint8_t *bytes, size_t size, uint64_t left,
                     pq_error *error)
{
    pq_status status = PQ_OK;
    for (size_t step; size && status == PQ_OK; bytes += step, size -= step, left -= step) {
        if (!stream->draft) {
            cutter_begin_sized(stream->cutting, MIN(left, stream->cut), left <= stream->cut);
            status = pq_reserve_segment(stream->queue, stream->cutting, &stream->draft, error);
            if (status != PQ_OK)
                break;
        }
        pq_draft *draft = stream->draft;
        step = MIN(size, draft->info.size - draft->filled);
        status = pq_write(draft, bytes, step, error);
        if (status == PQ_OK && draft->filled == draft->info.size && !stream->cutting->final) {
            stream->draft = NULL;
            if ((status = pq_commit(draft, NULL, error)) == PQ_DUPLICATE)
                status = PQ_OK;
        }
    }
    return status;
}

static pq_status spool_buffer(pq_stream *stream, pq_error *error)
{
    char path[PATH_MAX];
    text_copy(path, sizeof path, stream->queue->path);
    if (stream->spool < 0)
        stream->spool = io_nameless_file(dirname(path));
    if (stream->spool < 0 || !write_all(stream->spool, stream->buffer, stream->held))
        return error_system(error, "cannot write a temporary file beside the queue %s",
                            stream->queue->path);
    stream->spooled += stream->held;
    stream->held = 0;
    return PQ_OK;
}

/* Cuts all that has been kept. `left` is as for put(), from the start of the buffer. */
static pq_status cut_held(pq_stream *stream, uint64_t left, pq_error *error)
{
    uint8_t bytes[PIECE];
    pq_status status = PQ_OK;
    for (uint64_t at = 0; at < stream->spooled && status == PQ_OK; at += PIECE)
        if ((status = file_read(stream->spool, at, bytes, PIECE, error)) == PQ_OK)
            status = put(stream, bytes, PIECE, UINT64_MAX, error);
    if (stream->spool >= 0)
        close(stream->spool);
    stream->spool = -1;
    if (status == PQ_OK)
        status = put(stream, stream->buffer, stream->held, left, error);
    stream->spooled = stream->held = 0;
    return status;
}

/* The buffer has a whole number of segments, and more bytes follow. */
static pq_status pass_on(pq_stream *stream, pq_error *error)
{
    pq_status status = PQ_OK;
    uint64_t size = stream->spooled + stream->held + 1;
    if (!stream->cutting)
        status = cutting_choose(stream->queue, &stream->info, CUT_NEW, size, stream->split,
                                &stream->cutting, error);
    if (status == PQ_OK && stream->cutting)
        return cut_held(stream, UINT64_MAX, error);
    return status == PQ_OK && stream->held == BUFFER ? spool_buffer(stream, error) : status;
}

static pq_status keep(pq_stream *stream, const uint8_t *bytes, size_t size, pq_error *error)
{
    for (size_t step; size; bytes += step, size -= step) {
        pq_status status =
            stream->held && stream->held % stream->cut == 0 ? pass_on(stream, error) : PQ_OK;
        if (status != PQ_OK)
            return status;
        step = MIN(size, stream->cut - stream->held % stream->cut);
        memcpy(stream->buffer + stream->held, bytes, step);
        stream->held += step;
    }
    return PQ_OK;
}

static pq_status append(pq_stream *stream, const void *bytes, size_t size, pq_error *error)
{
    if (stream->buffer) {
        bool fitted = stream->written <= stream->queue->limits.size;
        stream->written += size;
        pq_status status =
            fitted ? pq_check_readable(stream->queue, stream->written, error) : PQ_OK;
        return status == PQ_OK ? keep(stream, bytes, size, error) : status;
    }
    uint64_t left = stream->info.size - stream->written;
    if (size > left)
        return error_set(error, PQ_INVALID, "more than the %s bytes that were announced",
                         show_count(stream->info.size).text);
    stream->written += size;
    return stream->cutting ? put(stream, bytes, size, left, error)
                           : pq_write(stream->draft, bytes, size, error);
}

static pq_status refuse_failed(pq_error *error)
{
    return error_set(error, PQ_INVALID, "an earlier write to this stream failed");
}

pq_status pq_stream_write(pq_stream *stream, const void *bytes, size_t size, pq_error *error)
{
    pq_status status = stream->failed ? refuse_failed(error) : append(stream, bytes, size, error);
    stream->failed = status != PQ_OK;
    return status;
}

static pq_status commit_last(pq_stream *stream, pq_error *error)
{
    pq_draft *draft = stream->draft;
    assert(draft); /* the last byte is never in a segment that put() commits */
    stream->draft = NULL;
    draft->hashed = stream->cutting ? NULL : &stream->info;
    pq_status status = pq_commit(draft, NULL, error);
    if (stream->cutting)
        hashes_copy(&stream->info, &stream->cutting->input);
    return status;
}

static pq_status finish(pq_stream *stream, pq_error *error)
{
    pq_info *info = &stream->info;
    if (!stream->buffer)
        return stream->written == info->size
                   ? commit_last(stream, error)
                   : error_set(error, PQ_INVALID, "only %s of the file's %s bytes were written",
                               show_count(stream->written).text, show_count(info->size).text);
    pq_status status = PQ_OK;
    if (!stream->cutting)
        status = cutting_choose(stream->queue, info, CUT_NEW, stream->spooled + stream->held,
                                stream->split, &stream->cutting, error);
    if (status != PQ_OK)
        return status;
    if (stream->cutting)
        return (status = cut_held(stream, stream->held, error)) == PQ_OK
                   ? commit_last(stream, error)
                   : status;
    if (stream->spool >= 0)
        return (status = spool_buffer(stream, error)) == PQ_OK
                   ? pq_insert_file(stream->queue, info, stream->spool, 0, error)
                   : status;
    info->size = stream->held;
    return pq_insert(stream->queue, info, stream->buffer, error);
}

pq_status pq_stream_commit(pq_stream *stream, pq_info *info, pq_error *error)
{
    pq_status status = stream->failed ? refuse_failed(error) : finish(stream, error);
    if (info && (status == PQ_OK || status == PQ_DUPLICATE))
        hashes_copy(info, &stream->info);
    pq_stream_abort(stream);
    return status;
}
