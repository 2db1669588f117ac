#include "relay/filing/assembler.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "product/description.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/filing/run_file.h"
#include "relay/filing/run_folder.h"
#include "relay/filing/run_parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEEP_WITH_HOLE (2 * DAY)
#define KEEP (30 * DAY)
#define IDLE_LEAST MINUTE
enum { RUNS_MOST = 1024, OPEN_MOST = 16, IDLE_PAUSES = 4 };

typedef struct run {
    run_file file;
    uint64_t key, origin;              /* hashes */
    uint64_t first_seq, first_bytes;   /* with `first_time`: when this process first added to it */
    int64_t first_time, longest_pause; /* between two of its segments */
    bool is_replay;
} run;

struct assembler {
    assembler_options options;
    char *directory, *folder;
    int lock; /* of the folder, while it has runs; or -1 */
    int64_t next_sweep;
    bool is_loaded;
    int lost_to; /* the errno of a failed sync that the caller has yet to hear of; or 0 */
    uint64_t rewound_from;
    direct uncached;
    size_t count;
    run *all[RUNS_MOST];
};

bool assembler_has_folder(const char *directory, const char *owner)
{
    char *folder = run_folder_path(directory, owner, false);
    bool there = access(folder, F_OK) == 0;
    free(folder);
    return there;
}

static bool is_whole(const run *one)
{
    return pq_run_is_whole(&one->file.state.run);
}

static bool has_hole(const run *one)
{
    const pq_run *have = &one->file.state.run;
    return have->count > 1 || have->spans[0].start;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return checksum_seeded(text, strlen(text), seed);
}

/* A run's id is only what its sender claims. Redundant origins share a run. */
static uint64_t key_of(const uint8_t *id, const pq_info *info)
{
    uint64_t key = checksum_seeded(id, PQ_SIGNATURE_SIZE, (uint64_t)info->version);
    return hash_text(info->id, hash_text(info->feed, key + info->feed_mask));
}

static void free_run(run *one)
{
    run_file_close(&one->file);
    free(one);
}

/* After any change in the number of runs. */
static void settle_lock(assembler *runs)
{
    if (runs->count && runs->lock < 0) {
        runs->lock = run_folder_lock(runs->folder);
    } else if (!runs->count && runs->lock >= 0) {
        close(runs->lock);
        runs->lock = -1;
    }
}

static void unload(assembler *runs)
{
    while (runs->count)
        free_run(runs->all[--runs->count]);
    runs->is_loaded = false;
    settle_lock(runs);
}

/* The last of the list takes its place, so loops that remove go backwards. */
static void remove_run(assembler *runs, run *one)
{
    size_t at = 0;
    while (runs->all[at] != one)
        at++;
    runs->all[at] = runs->all[--runs->count];
    run_file_remove(&one->file);
    free_run(one);
    settle_lock(runs);
    if (!runs->count)
        rmdir(runs->folder);
}

static void drop_as_gap(assembler *runs, run *one, pq_gap_reason reason, const char *why)
{
    const run_state *state = &one->file.state;
    log_warn("dropping the unfinished file %s: %s", one->file.info.id, why);
    pq_gap gap = {.count = 1, .from = state->touched, .to = state->touched, .reason = reason};
    gap_identify(&gap, state->run.id, one->key);
    runs->options.report_gap(runs->options.context, &gap);
    remove_run(runs, one);
}

static run_parts *new_parts(const assembler *runs)
{
    return runs->options.remote ? run_parts_new(runs->options.remote, runs->directory) : NULL;
}

static bool load_run(assembler *runs, const char *name)
{
    run *one = must_alloc(1, sizeof *one);
    bool loaded =
        run_file_load(&one->file, must_format("%s/%s", runs->folder, name), new_parts(runs));
    bool is_useless = loaded ? runs->options.transient : errno == EBADMSG;
    if (loaded && !is_useless && runs->count < RUNS_MOST) {
        one->key = key_of(one->file.state.run.id, &one->file.info);
        one->origin = hash_text(one->file.info.origin, 0);
        runs->all[runs->count++] = one;
        return true;
    }
    if (is_useless)
        run_file_remove(&one->file);
    free_run(one);
    return loaded || is_useless;
}

static bool load(assembler *runs)
{
    if (runs->is_loaded)
        return true;
    DIR *folder = opendir(runs->folder);
    if (!folder) /* nothing is remembered of a directory that may yet be mounted */
        return errno == ENOENT;
    bool done = true;
    for (const struct dirent *entry; done && (errno = 0, entry = readdir(folder));)
        done = strchr(entry->d_name, '.') || load_run(runs, entry->d_name);
    int cause = errno;
    closedir(folder);
    runs->is_loaded = !cause;
    if (cause)
        unload(runs);
    else if (!runs->count)
        rmdir(runs->folder);
    settle_lock(runs);
    errno = cause;
    return runs->is_loaded;
}

assembler *assembler_new(const assembler_options *options)
{
    assembler *runs = must_alloc(1, sizeof *runs);
    runs->options = *options;
    runs->directory = must_copy(options->directory);
    runs->folder = run_folder_path(options->directory, options->owner, options->transient);
    runs->lock = -1;
    load(runs);
    return runs;
}

void assembler_free(assembler *runs)
{
    if (!runs)
        return;
    while (runs->options.transient && runs->count) {
        if (!is_whole(runs->all[0]))
            log_warn("leaving out %s, of which only a part has come", runs->all[0]->file.info.id);
        remove_run(runs, runs->all[0]);
    }
    unload(runs);
    free(runs->uncached.buffer);
    free(runs->directory);
    free(runs->folder);
    free(runs);
}

static pq_status save_all(assembler *runs, pq_error *error)
{
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        if (one->file.fd < 0 || run_file_save(&one->file))
            continue;
        pq_status status = error_system(error, "cannot sync the unfinished file %s in %s",
                                        one->file.info.id, runs->folder);
        runs->lost_to = errno;
        bucket_explain(runs->options.remote, error);
        unload(runs);
        return status;
    }
    return PQ_OK;
}

bool assembler_is_sending(const assembler *runs)
{
    for (size_t i = 0; runs->options.remote && i < runs->count; i++)
        if (run_parts_is_sending(&runs->all[i]->file))
            return true;
    return false;
}

pq_status assembler_sync(assembler *runs, pq_error *error)
{
    errno = runs->lost_to;
    pq_status status = errno ? error_system(error, "cannot sync the files in %s", runs->folder)
                             : save_all(runs, error);
    if (status != PQ_OK) {
        bucket_explain(runs->options.remote, error);
        unload(runs);
    }
    runs->lost_to = 0;
    return status;
}

/* A watcher reads one file at a time, so its next version means that it has given the last up. */
static bool is_watched(const pq_info *info)
{
    return attribute_text(info, "file", &(size_t){0});
}

static bool is_same_file(const pq_info *a, const pq_info *b)
{
    return a->feed_mask == b->feed_mask && strcmp(a->id, b->id) == 0 &&
           strcmp(a->feed, b->feed) == 0 && strcmp(a->origin, b->origin) == 0;
}

static void replace(assembler *runs, run *one)
{
    log_info("an unfinished copy of %s is replaced by the next", one->file.info.id);
    remove_run(runs, one);
}

void assembler_pass(assembler *runs, const pq_product *product)
{
    const pq_info *whole = &product->info;
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        if (!is_whole(one) && one->file.info.version < whole->version &&
            one->file.state.seq < product->seq && is_same_file(&one->file.info, whole) &&
            is_watched(whole) && !product_is_reserved(whole))
            replace(runs, one);
    }
}

/* Drops the earlier runs of this one's file that have had nothing since it began. One with a hole
 * may yet be filled, so it stays until this one is whole. */
static void replace_earlier(assembler *runs, const run *next)
{
    const pq_info *ours = &next->file.info;
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        const pq_info *theirs = &one->file.info;
        if (one == next || is_whole(one) || (has_hole(one) && !is_whole(next)) ||
            one->file.state.seq >= next->first_seq || theirs->created > ours->created ||
            !is_same_file(theirs, ours))
            continue;
        replace(runs, one);
    }
}

/* Of the origin with the most, the one that has least to lose: so a flood displaces only itself. */
static run *least_run(const assembler *runs)
{
    uint64_t origin = 0;
    size_t most = 0;
    for (size_t i = 0; i < runs->count && most <= runs->count / 2; i++) {
        size_t count = 0;
        for (size_t j = i; j < runs->count; j++)
            count += runs->all[j]->origin == runs->all[i]->origin && !is_whole(runs->all[j]);
        if (count > most) {
            most = count;
            origin = runs->all[i]->origin;
        }
    }
    run *least = NULL;
    for (size_t i = 0; i < runs->count; i++) {
        run *one = runs->all[i];
        const run_state *state = &one->file.state;
        if (one->origin == origin && !is_whole(one) &&
            (!least || state->run.bytes < least->file.state.run.bytes ||
             (state->run.bytes == least->file.state.run.bytes &&
              state->seq < least->file.state.seq)))
            least = one;
    }
    return least;
}

/* What comes after a run is whole belongs to another. */
static run *find_run(const assembler *runs, uint64_t key, uint64_t seq)
{
    run *found = NULL;
    for (size_t i = 0; i < runs->count; i++) {
        run *one = runs->all[i];
        uint64_t last = one->file.state.seq;
        if (one->key == key && (!is_whole(one) || last >= seq) &&
            (!found || last < found->file.state.seq))
            found = one;
    }
    return found;
}

static run *begin_run(assembler *runs, uint64_t key, const pq_product *product)
{
    run *least = runs->count == RUNS_MOST ? least_run(runs) : NULL;
    if (least)
        drop_as_gap(runs, least, PQ_GAP_REFUSED, "too many files are unfinished");
    errno = EMFILE;
    if (runs->count == RUNS_MOST ||
        (mkdir(runs->folder, 0700) == 0 ? !sync_parent(runs->folder) && errno != EACCES
                                        : errno != EEXIST))
        return NULL;
    runs->is_loaded = true;
    run *one = runs->all[runs->count++] = must_alloc(1, sizeof *one);
    settle_lock(runs);
    run_file_init(&one->file, must_format("%s/%016" PRIx64, runs->folder, key + product->seq),
                  new_parts(runs));
    pq_info file = pq_segment_file(&product->info);
    run_file_describe(&one->file, &file);
    one->key = key;
    one->origin = hash_text(file.origin, 0);
    one->file.state.touched = clock_wall();
    one->is_replay = product->seq <= runs->rewound_from;
    return one;
}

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
    pq_status status = save_all(runs, error);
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
        drop_as_gap(runs, one, PQ_GAP_DAMAGED, "the whole fails its checksum");
        return PQ_AGAIN;
    }
    replace_earlier(runs, one);
    *whole = (assembled){one->file.info, one->file.path};
    return PQ_OK;
}

static pq_status limit_open(assembler *runs, pq_error *error)
{
    size_t open = 0;
    for (size_t i = 0; i < runs->count; i++)
        open += runs->all[i]->file.fd >= 0;
    return open < OPEN_MOST ? PQ_OK : save_all(runs, error);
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
    if (!load(runs))
        return error_system(error, "cannot read %s", runs->folder);
    uint64_t key = key_of(segment.run, &product->info);
    run *one = find_run(runs, key, product->seq);
    if (!one && !(one = begin_run(runs, key, product)))
        return fail_writing(runs, &product->info, error);
    if (!one->first_seq) {
        one->first_seq = product->seq;
        if (is_watched(&product->info))
            replace_earlier(runs, one);
    }
    status = is_whole(one) ? PQ_OK : add(runs, one, product, &segment, error);
    if ((status == PQ_OK || status == PQ_DUPLICATE) && one->file.state.seq == product->seq &&
        (status = borrow_head(runs, one)) == PQ_INTERRUPTED)
        return status;
    if (status == PQ_SYSTEM) {
        fail_writing(runs, &product->info, error);
        if (errno == ENOSPC || errno == EDQUOT)
            replace_earlier(runs, one);
        if (!one->file.state.run.count)
            remove_run(runs, one);
        return status;
    }
    if (status == PQ_INVALID)
        drop_as_gap(runs, one, PQ_GAP_REFUSED, error->message);
    return status == PQ_OK && is_whole(one) && one->file.state.seq == product->seq
               ? finish(runs, one, whole, error)
               : PQ_AGAIN;
}

static bool is_done_with(const assembler *runs, const run *one, uint64_t seq)
{
    return is_whole(one) ? one->file.state.seq <= seq
                         : one->is_replay && runs->rewound_from <= seq &&
                               one->file.state.seq <= runs->rewound_from;
}

bool assembler_can_release(assembler *runs, uint64_t seq)
{
    for (size_t i = 0; i < runs->count; i++)
        if (is_done_with(runs, runs->all[i], seq))
            return true;
    return false;
}

void assembler_release(assembler *runs, uint64_t seq)
{
    for (size_t i = runs->count; i-- > 0;)
        if (is_done_with(runs, runs->all[i], seq))
            remove_run(runs, runs->all[i]);
}

void assembler_rewind(assembler *runs, uint64_t seq)
{
    runs->rewound_from = MAX(runs->rewound_from, seq);
}

static bool is_needless(const assembler *runs, const run *one, int64_t now)
{
    return (has_hole(one) || now - one->file.state.touched > IDLE_LEAST) &&
           runs->options.is_filed && runs->options.is_filed(runs->options.context, &one->file.info);
}

void assembler_expire(assembler *runs)
{
    int64_t now = clock_wall();
    if (now >= runs->next_sweep && load(runs)) {
        run_folder_sweep(runs->directory, KEEP);
        runs->next_sweep = now + DAY;
    }
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        if (is_whole(one))
            continue;
        if (is_needless(runs, one, now))
            remove_run(runs, one);
        else if (now - one->file.state.touched > (has_hole(one) ? KEEP_WITH_HOLE : KEEP))
            drop_as_gap(runs, one, PQ_GAP_EVICTED,
                        has_hole(one) ? "a part of it has been missing for two days"
                                      : "no more of it has come for thirty days");
    }
}

bool assembler_next(assembler *runs, size_t *place, run_progress *progress)
{
    while (*place < runs->count && is_whole(runs->all[*place]))
        ++*place;
    if (*place >= runs->count)
        return false;
    const run *one = runs->all[(*place)++];
    const run_state *state = &one->file.state;
    int64_t now = clock_wall();
    *progress =
        (run_progress){.id = one->file.info.id,
                       .bytes = state->run.bytes,
                       .total = one->file.info.size,
                       .has_hole = has_hole(one),
                       .is_idle = now - state->touched >
                                  MAX(IDLE_LEAST, MIN(IDLE_PAUSES * one->longest_pause, HOUR))};
    if (one->first_time && now > one->first_time && state->run.bytes > one->first_bytes &&
        !progress->is_idle)
        progress->bytes_per_second = (double)(state->run.bytes - one->first_bytes) * SECOND /
                                     (double)(now - one->first_time);
    return true;
}
