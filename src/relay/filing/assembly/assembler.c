#include "relay/filing/assembly/assembler.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/filing/assembly/run_parts.h"
#include "relay/filing/assembly/run_set.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { OPEN_MOST = 16 };

/* Two contents of one version have one run as far as they are alike. If the first has not ended,
 * the second takes over from where they part. The check of the whole shows if that was right. */
static bool is_next_content(run *one, const pq_product *product, const pq_segment *segment)
{
    const run_state *state = &one->file.state;
    return !state->run.size && product->seq > state->seq && !has_hole(one) && segment->offset &&
           segment->offset < state->run.spans[0].end && segment->total == state->run.total &&
           !run_file_has(&one->file, segment, product->content);
}

static void cut_back(pq_run *have, const pq_segment *segment)
{
    have->bytes = have->spans[0].end = segment->offset;
    memcpy(have->spans[0].link, segment->previous, PQ_SIGNATURE_SIZE);
}

static void note_added(run *one, const pq_product *product)
{
    run_state *state = &one->file.state;
    int64_t now = clock_wall();
    if (one->first_time) {
        one->longest_pause = MAX(one->longest_pause, now - state->touched);
    } else {
        one->first_time = now;
        one->first_bytes = state->run.bytes;
    }
    state->touched = now;
    state->seq = product->seq;
}

/* PQ_DUPLICATE: nothing was added. PQ_INVALID: nor can the run ever be whole. */
static pq_status add(assembler *runs, run *one, const pq_product *product,
                     const pq_segment *segment, pq_error *error)
{
    run_file *file = &one->file;
    if (!run_file_open(file))
        return errno == ENOENT && access(runs->directory, F_OK) == 0
                   ? error_set(error, PQ_INVALID, "what had come of it has been removed")
                   : PQ_SYSTEM;
    if (is_next_content(one, product, segment)) {
        cut_back(&file->state.run, segment);
        if (!run_file_save(file)) {
            runs->lost_to = errno;
            return PQ_SYSTEM;
        }
        if (!run_file_open(file))
            return PQ_SYSTEM;
    }
    pq_run with = file->state.run;
    pq_status status = pq_run_add(&with, segment, error);
    if (status == PQ_INVALID)
        log_warn("refusing a segment of %s: %s", file->info.id, error->message);
    if (status != PQ_OK)
        return PQ_DUPLICATE;
    if (!run_file_write(file, &runs->uncached, segment, product->content))
        return (errno == EFBIG || errno == EINVAL) && segment->offset > file->state.run.bytes
                   ? error_set(error, PQ_INVALID, "no file here can have a byte %" PRIu64,
                               segment->offset)
                   : PQ_SYSTEM;
    file->state.run = with;
    note_added(one, product);
    if (segment->last) {
        pq_info described = pq_segment_file(&product->info);
        run_file_describe(file, &described);
    }
    return PQ_OK;
}

static bool must_stop(const assembler *runs)
{
    return runs->options.must_stop && runs->options.must_stop(runs->options.context);
}

static pq_status check(const assembler *runs, run *one)
{
    pq_status status;
    while ((status = run_file_check(&one->file)) == PQ_AGAIN)
        if (must_stop(runs))
            return PQ_INTERRUPTED;
    return status;
}

/* Gives a cause, as shelf_open(). */
static int open_earlier(const assembler *runs, const run *next, shelf_file *file)
{
    shelf from = {runs->directory, runs->options.remote};
    for (size_t i = 0; i < runs->count; i++) {
        run_file *whole = &runs->all[i]->file;
        if (runs->all[i]->key != next->key || !is_whole(runs->all[i]))
            continue;
        const char *path =
            from.remote ? run_parts_staged(whole) : path_below(from.top, whole->path);
        if (path)
            return shelf_open(from, path, file);
    }
    char below[FILED_PATH_MAX];
    if (!runs->options.layout ||
        path_template_expand(runs->options.layout, &next->file.info, below))
        return ENOENT;
    return shelf_open(from, below, file);
}

/* When a file is changed but keeps its version, relays drop its unchanged head as duplicates. */
static pq_status borrow_head(assembler *runs, run *one)
{
    pq_run *have = &one->file.state.run;
    if (!have->size || have->count != 1 || !has_hole(one))
        return PQ_OK;
    shelf_file earlier = {.fd = -1};
    errno = open_earlier(runs, one, &earlier);
    pq_status status = !errno ? PQ_AGAIN : errno == ECOMM ? PQ_SYSTEM : PQ_END;
    for (uint64_t offset = 0; status == PQ_AGAIN && !(offset && must_stop(runs));)
        status = run_file_copy_head(&one->file, &earlier, &offset);
    shelf_close(&earlier);
    if (status == PQ_OK && (status = check(runs, one)) == PQ_OK) {
        have->spans[0].start = 0;
        have->bytes = have->size;
    }
    if (status == PQ_AGAIN)
        return PQ_INTERRUPTED;
    return status == PQ_END || status == PQ_DAMAGED ? PQ_OK : status;
}

static pq_status finish(assembler *runs, run *one, assembled *whole, pq_error *error)
{
    pq_status status = runs_save(runs, error);
    if (status != PQ_OK)
        return status;
    if ((status = check(runs, one)) == PQ_INTERRUPTED)
        return status;
    if (status == PQ_SYSTEM) {
        error_fill_system(error, "cannot read %s", one->file.path);
        bucket_explain(runs->options.remote, error);
        return status;
    }
    if (status == PQ_DAMAGED) {
        runs_drop_as_gap(runs, one, PQ_GAP_DAMAGED, "the whole fails its checksum");
        return PQ_AGAIN;
    }
    runs_replace_earlier(runs, one);
    *whole = (assembled){one->file.info, one->file.path};
    return PQ_OK;
}

static pq_status limit_open(assembler *runs, pq_error *error)
{
    size_t open = 0;
    for (size_t i = 0; i < runs->count; i++)
        open += runs->all[i]->file.fd >= 0;
    return open < OPEN_MOST ? PQ_OK : runs_save(runs, error);
}

static pq_status fail_writing(const assembler *runs, const pq_info *info, pq_error *error)
{
    error_fill_system(error, "cannot write %s in %s", info->id, runs->directory);
    bucket_explain(runs->options.remote, error);
    return PQ_SYSTEM;
}

pq_status assembler_take(assembler *runs, const pq_product *product, assembled *whole,
                         pq_error *error)
{
    pq_segment segment;
    pq_segment_of(&product->info, &segment);
    pq_status status = limit_open(runs, error);
    if (status != PQ_OK)
        return status;
    if (!runs_load(runs))
        return error_system(error, "cannot read %s", runs->folder);
    uint64_t key = run_key(segment.run, &product->info);
    run *one = runs_find(runs, key, product->seq);
    if (!one && !(one = runs_begin(runs, key, product)))
        return fail_writing(runs, &product->info, error);
    if (!one->first_seq) {
        one->first_seq = product->seq;
        /* A watcher reads one file at a time, so its next version means that it has given the last
         * up. */
        if (product_is_watched(&product->info))
            runs_replace_earlier(runs, one);
    }
    status = is_whole(one) ? PQ_OK : add(runs, one, product, &segment, error);
    if ((status == PQ_OK || status == PQ_DUPLICATE) && one->file.state.seq == product->seq &&
        (status = borrow_head(runs, one)) == PQ_INTERRUPTED)
        return status;
    if (status == PQ_SYSTEM) {
        fail_writing(runs, &product->info, error);
        if (errno == ENOSPC || errno == EDQUOT)
            runs_replace_earlier(runs, one);
        if (!one->file.state.run.count)
            runs_remove(runs, one);
        return status;
    }
    if (status == PQ_INVALID)
        runs_drop_as_gap(runs, one, PQ_GAP_REFUSED, error->message);
    return status == PQ_OK && is_whole(one) && one->file.state.seq == product->seq
               ? finish(runs, one, whole, error)
               : PQ_AGAIN;
}
