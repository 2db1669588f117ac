#include "relay/mirror/mirror.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/io.h"
#include "relay/mirror/partial.h"
#include "relay/mirror/pass.h"
#include "relay/s3/bucket.h"
#include "relay/sets/settle.h"
#include "relay/store/options.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_POLL_MS = 100 };

static pq_status open_pass(mirror_pass *pass, const char *feeds, const char *pattern,
                           pq_error *error)
{
    const fetch_selection *wanted = &pass->job->wanted;
    pass->link = channel_new(&pass->job->peer, feeds, pattern, wanted);
    if (!(pass->lacking = tmpfile()))
        return error_system(error, "cannot make a temporary file");
    pq_status status = mirror_scope_add(&pass->scope, feeds, pattern, 0, error);
    if (status == PQ_OK)
        status = mirror_scope_add(&pass->scope, wanted->feeds, wanted->pattern, 0, error);
    if (status == PQ_OK && !pass->rows)
        status = catalogue_open(NULL, DATABASE_CREATE, &pass->rows, error);
    return status == PQ_OK ? catalogue_open(NULL, DATABASE_CREATE, &pass->failures, error) : status;
}

static void close_pass(mirror_pass *pass)
{
    if (pass->link)
        channel_free(pass->link);
    if (pass->lacking)
        fclose(pass->lacking);
    mirror_scope_close(&pass->scope);
    catalogue_close(pass->rows);
    catalogue_close(pass->failures);
    free(pass->partials);
}

static void list_lacking(mirror_pass *pass)
{
    uint8_t description[DESCRIPTION_MAX];
    for (pq_info info; pass_next_lacking(pass, description, &info);)
        pass_tell(pass, MIRROR_WANTED, info.id, NULL);
}

static bool name_if_selected(void *context, const catalogue_row *row)
{
    mirror_pass *pass = context;
    if (mirror_row_is_lost(row) && mirror_scope_has(&pass->scope, &row->info))
        pass_fail(pass, row->info.id,
                  row->state == CATALOGUE_MISSING
                      ? "it is missing here, and the peer offers no good copy"
                      : "it is damaged here, and the peer offers no good copy");
    return true;
}

static pq_status name_unmended(mirror_pass *pass, pq_error *error)
{
    catalogue_in_state(pass->rows, CATALOGUE_MISSING, 0, name_if_selected, pass);
    catalogue_in_state(pass->rows, CATALOGUE_DAMAGED, 0, name_if_selected, pass);
    return catalogue_commit(pass->rows, error);
}

/* Passes share their temporary names, so they take turns. The lock file is empty unless a pass has
 * died, and may have left some. */
static pq_status take_turn(const client_target *peer, const char *catalogue_file, int *fd,
                           pq_error *error)
{
    char *path = must_format("%s-mirror", catalogue_file);
    *fd = open_own_file(path, 0);
    pq_status status = *fd < 0 ? error_system(error, "cannot create %s", path) : PQ_OK;
    while (status == PQ_OK && flock(*fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            status = error_system(error, "cannot lock %s", path);
        else if (peer->stopped && peer->stopped(peer->context))
            status = error_set(error, PQ_INTERRUPTED, "interrupted");
        else
            poll(NULL, 0, LOCK_POLL_MS);
    }
    free(path);
    return status;
}

static pq_status file_markers(mirror_pass *pass, const filer_options *options, pq_error *error)
{
    const fetch_selection *wanted = &pass->job->wanted;
    bool is_whole = !pass->counts->failed && !wanted->pattern && !wanted->since &&
                    (!wanted->until || wanted->until == INT64_MAX);
    sets_report report;
    pq_status status = sets_settle(options, is_whole, &report, error);
    if (*report.mirrored)
        pass_fail(pass, report.mirrored, "it is a marker, and waits for members of its set");
    return status;
}

static pq_status fetch_and_file(mirror_pass *pass, const filer_options *options, int turn,
                                pq_error *error)
{
    pq_status status = filer_open(options, &pass->files, error);
    if (status != PQ_OK)
        return status;
    if (lseek(turn, 0, SEEK_END) > 0 && !options->remote)
        filer_sweep(pass->files);
    status = ftruncate(turn, 1) == 0 ? pass_fetch(pass, error)
                                     : error_system(error, "cannot write beside the queue");
    if (status == PQ_OK && options->remote) /* not before, since an upload can be taken up */
        filer_sweep(pass->files);
    filer_close(pass->files);
    if (ftruncate(turn, 0) != 0 && status == PQ_OK)
        return error_system(error, "cannot write beside the queue");
    return status;
}

static pq_status fill(mirror_pass *pass, const config *settings, const config_line *line,
                      const char *catalogue_file, int turn, pq_error *error)
{
    mode_t mask = umask(0);
    umask(mask);
    issuer *issuing = issuer_new(settings, NULL);
    char *owner = must_format("mirror %s", catalogue_file);
    filer_options options = store_filer_options(settings, line, catalogue_file, issuing);
    options.owner = owner;
    options.mirrored = true;
    options.remote = bucket_open(&line->store);
    if (!options.remote)
        pass->partials = partial_prefix(options.directory, catalogue_file);
    pq_status status = fetch_and_file(pass, &options, turn, error);
    if (status == PQ_OK)
        status = file_markers(pass, &options, error);
    if (status == PQ_OK && pass->partials)
        partials_expire(pass->partials);
    bucket_close(options.remote);
    free(owner);
    issuer_free(issuing);
    umask(mask);
    return status == PQ_OK ? name_unmended(pass, error) : status;
}

static pq_status mirror_store(const config *settings, const config_line *line, mirror_pass *pass,
                              pq_error *error)
{
    if (!config_is_bucket(line->store.directory) && access(line->store.directory, F_OK) != 0)
        return error_system(error, "cannot file in %s", line->store.directory);
    bool dry_run = pass->job->dry_run;
    char *path = catalogue_path(settings->queue, line->store.directory);
    int turn = -1;
    pq_status status = dry_run ? PQ_OK : take_turn(&pass->job->peer, path, &turn, error);
    if (status == PQ_OK &&
        (status = catalogue_open(path, DATABASE_EXISTING, &pass->rows, error)) == PQ_NOT_FOUND)
        status = PQ_OK;
    if (status == PQ_OK)
        status = open_pass(pass, line->feeds, line->pattern, error);
    if (status == PQ_OK)
        status = pass_compare(pass, error);
    if (status == PQ_OK && dry_run)
        list_lacking(pass);
    else if (status == PQ_OK)
        status = fill(pass, settings, line, path, turn, error);
    close_pass(pass);
    close_quietly(turn);
    free(path);
    return status;
}

/* A peer that refuses one STORE's feeds may grant another's, and one bad disk stops no other. */
pq_status mirror_run(const config *settings, const mirror_job *job, mirror_counts *counts,
                     pq_error *error)
{
    feed_set wanted;
    pq_error worst = {0}, refusal = {0}, failure;
    if (feed_set_parse(job->wanted.feeds ? job->wanted.feeds : "ANY", &wanted, error) != PQ_OK)
        return PQ_INVALID;
    error_fill(&refusal, PQ_INVALID, "no STORE line files any of those feeds");
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (line->kind != CONFIG_STORE || !feed_sets_overlap(&line->feed_set, &wanted))
            continue;
        pq_status status = mirror_store(
            settings, line, &(mirror_pass){.settings = settings, .job = job, .counts = counts},
            &failure);
        if (status == PQ_INVALID && strstr(failure.message, "no ALLOW line")) {
            refusal = refusal.status == PQ_OK ? refusal : failure;
            continue;
        }
        refusal.status = PQ_OK;
        if (status != PQ_OK)
            worst = failure;
        if (status == PQ_INTERRUPTED || status == PQ_NOT_FOUND)
            break;
    }
    const pq_error *outcome = worst.status == PQ_OK ? &refusal : &worst;
    if (error)
        *error = *outcome;
    return outcome->status;
}

pq_status mirror_get(filer *files, const filer_options *place, const mirror_job *job,
                     mirror_counts *counts, pq_error *error)
{
    mirror_pass pass = {.job = job, .counts = counts, .files = files};
    pass.partials = partial_prefix(place->directory, place->owner);
    pq_status status = open_pass(&pass, job->wanted.feeds, NULL, error);
    if (status == PQ_OK)
        status = pass_compare(&pass, error);
    if (status == PQ_OK)
        status = pass_spare_present(&pass, place->directory, error);
    if (status == PQ_OK)
        status = pass_fetch(&pass, error);
    if (status == PQ_OK)
        partials_expire(pass.partials);
    close_pass(&pass);
    return status;
}
