#include "relay/s3/copy.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "relay/common/parallel.h"
#include "relay/s3/multipart.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#define RANGE_LEAST (32 * MIB)
enum { WIDTH = 16 };

typedef struct copying {
    const copy_order *order;
    multipart to;
    uint64_t range; /* a power of two, so that none lies across two chunks */
    char **etags;
    _Atomic int cause;
} copying;

static char *headers_for(const copying *job, uint64_t offset)
{
    const copy_order *order = job->order;
    uint64_t size = MIN(job->range, order->size - offset);
    char *source = bucket_source(job->to.remote,
                                 order->staged ? upload_path(order->staged, offset / UPLOAD_CHUNK)
                                               : order->source);
    offset = order->staged ? offset % UPLOAD_CHUNK : offset;
    char *headers;
    FILE *text = must_open_text(&headers, &(size_t){0});
    fprintf(text, "x-amz-copy-source:/%s\n", source);
    if (size < order->size) /* AWS takes no range of a small object */
        fprintf(text, "x-amz-copy-source-range:bytes=%" PRIu64 "-%" PRIu64 "\n", offset,
                offset + size - 1);
    if (order->source_etag)
        fprintf(text, "x-amz-copy-source-if-match:%s\n", order->source_etag);
    fclose(text);
    free(source);
    return headers;
}

static void copy_range(void *context, size_t index)
{
    copying *job = context;
    char *headers = headers_for(job, index * job->range);
    if (!job->cause && !(job->etags[index] = multipart_copy(&job->to, index, headers)))
        job->cause = errno == EEXIST ? ENOENT : errno;
    free(headers);
}

static bool copy_and_complete(bucket *remote, const copy_order *order, const char *id)
{
    copying job = {.order = order, .to = {remote, order->path, ""}, .range = RANGE_LEAST};
    text_copy(job.to.id, sizeof job.to.id, id);
    while (job.range * MULTIPART_PARTS_MOST < order->size)
        job.range *= 2;
    size_t count = round_up(order->size, job.range) / job.range;
    job.etags = (char **)must_alloc(count, sizeof *job.etags);
    parallel_run(&(parallel_job){count, WIDTH, copy_range, .context = &job});
    if (!job.cause && !multipart_complete(&job.to, job.etags, count, order->over, false))
        job.cause = errno == ENOENT ? EEXIST : errno;
    while (count)
        free(job.etags[--count]);
    free((void *)job.etags);
    errno = job.cause;
    return !job.cause;
}

bool copy_object(bucket *remote, const copy_order *order, const char *folder)
{
    if (!order->size)
        return object_put(remote, order->path, order->headers, (object_content){0}, order->over);
    char *file = journal_new_name(folder);
    upload *up;
    while (!(up = upload_open(remote, file, JOURNAL_CREATE)) && errno == EWOULDBLOCK)
        continue; /* a sweep came between its making and its lock */
    const char *id = up ? upload_begin_direct(up, order->path, order->headers) : NULL;
    bool done = id && copy_and_complete(remote, order, id);
    if (done)
        upload_note_complete(up);
    upload_discard(up, folder);
    free(file);
    return done;
}
