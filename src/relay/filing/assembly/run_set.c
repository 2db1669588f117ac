#include "relay/filing/assembly/run_set.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/filing/assembly/run_folder.h"
#include "relay/filing/assembly/run_parts.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEEP_WITH_HOLE (2 * DAY)
#define KEEP (30 * DAY)
#define IDLE_LEAST MINUTE
enum { IDLE_PAUSES = 4 };

bool assembler_has_folder(const char *directory, const char *owner)
{
    char *folder = run_folder_path(directory, owner, false);
    bool there = access(folder, F_OK) == 0;
    free(folder);
    return there;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return checksum_seeded(text, strlen(text), seed);
}

uint64_t run_key(const uint8_t *id, const pq_info *info)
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

void runs_remove(assembler *runs, run *one)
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

void runs_drop_as_gap(assembler *runs, run *one, pq_gap_reason reason, const char *why)
{
    const run_state *state = &one->file.state;
    log_warn("dropping the unfinished file %s: %s", one->file.info.id, why);
    pq_gap gap = {
        .count = 1, .from = state->touched, .to = state->touched, .reason = (uint8_t)reason};
    gap_identify(&gap, state->run.id, one->key);
    runs->options.report_gap(runs->options.context, &gap);
    runs_remove(runs, one);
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
        one->key = run_key(one->file.state.run.id, &one->file.info);
        one->origin = hash_text(one->file.info.origin, 0);
        runs->all[runs->count++] = one;
        return true;
    }
    if (is_useless)
        run_file_remove(&one->file);
    free_run(one);
    return loaded || is_useless;
}

bool runs_load(assembler *runs)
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
    runs_load(runs);
    return runs;
}

void assembler_free(assembler *runs)
{
    if (!runs)
        return;
    while (runs->options.transient && runs->count) {
        if (!is_whole(runs->all[0]))
            log_warn("leaving out %s, of which only a part has come", runs->all[0]->file.info.id);
        runs_remove(runs, runs->all[0]);
    }
    unload(runs);
    free(runs->uncached.buffer);
    free(runs->directory);
    free(runs->folder);
    free(runs);
}

pq_status runs_save(assembler *runs, pq_error *error)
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
                             : runs_save(runs, error);
    if (status != PQ_OK) {
        bucket_explain(runs->options.remote, error);
        unload(runs);
    }
    runs->lost_to = 0;
    return status;
}

static bool is_same_file(const pq_info *a, const pq_info *b)
{
    return a->feed_mask == b->feed_mask && strcmp(a->id, b->id) == 0 &&
           strcmp(a->feed, b->feed) == 0 && strcmp(a->origin, b->origin) == 0;
}

static void replace(assembler *runs, run *one)
{
    log_info("an unfinished copy of %s is replaced by the next", one->file.info.id);
    runs_remove(runs, one);
}

void assembler_pass(assembler *runs, const pq_product *product)
{
    const pq_info *whole = &product->info;
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        if (!is_whole(one) && one->file.info.version < whole->version &&
            one->file.state.seq < product->seq && is_same_file(&one->file.info, whole) &&
            product_is_watched(whole) && !product_is_reserved(whole))
            replace(runs, one);
    }
}

void runs_replace_earlier(assembler *runs, const run *next)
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

run *runs_find(const assembler *runs, uint64_t key, uint64_t seq)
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

run *runs_begin(assembler *runs, uint64_t key, const pq_product *product)
{
    run *least = runs->count == RUNS_MOST ? least_run(runs) : NULL;
    if (least)
        runs_drop_as_gap(runs, least, PQ_GAP_REFUSED, "too many files are unfinished");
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
            runs_remove(runs, runs->all[i]);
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
    if (now >= runs->next_sweep && runs_load(runs)) {
        run_folder_sweep(runs->directory, KEEP);
        runs->next_sweep = now + DAY;
    }
    for (size_t i = runs->count; i-- > 0;) {
        run *one = runs->all[i];
        if (is_whole(one))
            continue;
        if (is_needless(runs, one, now))
            runs_remove(runs, one);
        else if (now - one->file.state.touched > (has_hole(one) ? KEEP_WITH_HOLE : KEEP))
            runs_drop_as_gap(runs, one, PQ_GAP_EVICTED,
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
