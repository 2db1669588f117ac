#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/common/get_owner.h"
#include "cli/common/mirroring.h"
#include "cli/common/progress.h"
#include "cli/common/queue_options.h"
#include "cli/common/remote.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/filing/assembly/assembler.h"
#include "relay/filing/filer.h"
#include "relay/status/json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEGMENT_MOST segment_cut_size(UINT64_MAX, 0)

typedef struct getting {
    filer *files;
    assembler *runs;
    const pq_info
        *reserved; /* the product in hand, if it is one; a segment's bytes are in `held` */
    char *held;
    uint64_t held_size, segments;
    progress bar;
    uint64_t products, bytes, gaps, size;
    bool missed;
} getting;

static pq_status begin(void *context, const pq_info *info, pq_error *error)
{
    getting *self = context;
    self->size = info->size;
    self->held_size = 0;
    self->reserved = product_is_reserved(info) ? info : NULL;
    return self->reserved ? PQ_OK : filer_begin(self->files, info, error);
}

static pq_status write_bytes(void *context, const void *bytes, size_t size, pq_error *error)
{
    getting *self = context;
    progress_add(&self->bar, size, 0);
    if (!self->reserved)
        return filer_write(self->files, bytes, size, error);
    if (self->size <= SEGMENT_MOST) {
        self->held = self->held ? self->held : must_alloc(1, SEGMENT_MOST);
        memcpy(self->held + self->held_size, bytes, size);
        self->held_size += size;
    }
    return PQ_OK;
}

/* PQ_AGAIN: it has made no file whole. */
static pq_status end_reserved(getting *self, pq_error *error)
{
    pq_product segment = {.info = *self->reserved, .content = self->held, .seq = ++self->segments};
    pq_segment place;
    if (!pq_segment_of(&segment.info, &place))
        return PQ_AGAIN;
    if (self->size > SEGMENT_MOST) {
        log_warn("refusing a segment of %s: it is too large to be one", segment.info.id);
        self->missed = true;
        return PQ_AGAIN;
    }
    assembled whole;
    /* The assembler may need this file's earlier content. */
    pq_status status = place.last ? filer_flush(self->files, error) : PQ_OK;
    if (status == PQ_OK)
        status = assembler_take(self->runs, &segment, &whole, error);
    if (status != PQ_OK)
        return status;
    self->size = whole.info.size;
    status = filer_adopt(self->files, &whole.info, whole.path, error);
    assembler_release(self->runs, segment.seq);
    return status;
}

static pq_status commit(void *context, pq_error *error)
{
    getting *self = context;
    pq_status status = self->reserved ? end_reserved(self, error) : filer_end(self->files, error);
    if (status != PQ_OK)
        return status == PQ_AGAIN ? PQ_OK : status;
    self->products++;
    self->bytes += self->size;
    progress_add(&self->bar, 0, 1);
    return filer_pace(self->files, error);
}

static void abort_file(void *context)
{
    filer_abort(((getting *)context)->files);
}

static void note_gap(void *context, const pq_gap *gap)
{
    getting *self = context;
    progress_clear(&self->bar);
    log_warn("gap: %s", gap_show(gap).text);
    self->gaps++;
    self->missed |= gap_is_missed(gap);
}

static pq_status flush(void *context, pq_error *error)
{
    getting *self = context;
    assembler_expire(self->runs);
    return filer_flush(self->files, error);
}

static void note_remaining(void *context, uint64_t bytes)
{
    progress *bar = &((getting *)context)->bar;
    bar->total_bytes = bar->bytes + bytes;
}

static void summarise(const cli_args *args, const getting *self)
{
    if (cli_flag(args, "json")) {
        json_print_line(json_pack("{s:o, s:o, s:o}", "fetched", json_of_count(self->products),
                                  "bytes", json_of_count(self->bytes), "gaps",
                                  json_of_count(self->gaps)));
        return;
    }
    printf("%s fetched; %s at %s\n", show_count(self->products).text, show_size(self->bytes).text,
           progress_rate(&self->bar, self->bytes).text);
}

static int fetch_into(const cli_args *args, const client_target *peer,
                      const fetch_selection *wanted, filer *files, const char *owner)
{
    getting self = {.files = files, .bar = progress_start(0)};
    self.runs = assembler_new(&(assembler_options){.directory = cli_operand(args, 1),
                                                   .owner = owner,
                                                   .transient = true,
                                                   .layout = "%id",
                                                   .report_gap = note_gap,
                                                   .context = &self});
    fetch_hooks hooks = {.begin = begin,
                         .write = write_bytes,
                         .commit = commit,
                         .abort = abort_file,
                         .gap = note_gap,
                         .caught_up = flush,
                         .remaining = note_remaining,
                         .context = &self,
                         .segments = true};
    pq_error error;
    pq_status status = link_fetch(peer, wanted, &hooks, &error);
    progress_clear(&self.bar);
    self.missed |= !wanted->follow && assembler_next(self.runs, &(size_t){0}, &(run_progress){0});
    assembler_free(self.runs);
    free(self.held);
    bool done = cli_fetch_is_done(wanted, status);
    if (filer_flush(files, done ? &error : NULL) != PQ_OK || !done)
        return cli_fail(&error);
    summarise(args, &self);
    return self.missed || filer_rejected(files) ? EXIT_FAILED : EXIT_DONE;
}

static int fetch_files(const cli_args *args, const client_target *peer,
                       const fetch_selection *wanted, filer *files, const filer_options *place)
{
    mirroring self = {.job = {.peer = *peer, .wanted = *wanted}};
    mirroring_start(&self, args);
    pq_error error;
    pq_status status = mirror_get(files, place, &self.job, &self.counts, &error);
    return mirroring_finish(&self, status, &error);
}

static bool make_directory(const char *path)
{
    if (access(path, F_OK) == 0)
        return true;
    /* EACCES: the parent may be written to, but not read, so it cannot be synced. */
    return mkdir(path, 0777) == 0 ? sync_parent(path) || errno == EACCES : errno == EEXIST;
}

static int run(const cli_args *args)
{
    client_target peer;
    fetch_selection wanted;
    int status = cli_parse_transfer(args, &peer);
    if (status == EXIT_DONE)
        status = cli_parse_fetch(args, &wanted);
    if (status != EXIT_DONE)
        return status;
    wanted.follow = cli_flag(args, "follow");
    if (wanted.follow && cli_flag(args, "archive"))
        return cli_misuse(args, "--archive fetches what is there now, so it cannot --follow");
    if (peer.protocol == PROTOCOL_LDM && cli_flag(args, "rate"))
        return cli_misuse(args, "--rate cannot be used with LDM's protocol");
    cli_catch_stops(true);
    peer.stopped = cli_stopped;

    const char *directory = cli_operand(args, 1);
    pq_error error;
    int folder =
        make_directory(directory) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0) {
        error_fill_system(&error, "cannot make or open %s", directory);
        return cli_fail(&error);
    }
    char *owner = get_owner_begin(directory, folder, endpoint_show(&peer.where).text);
    filer_options place = {.directory = directory, .owner = owner};
    filer *files = NULL;
    if (filer_open(&place, &files, &error) != PQ_OK) {
        status = cli_fail(&error);
    } else {
        status = cli_flag(args, "archive") ? fetch_files(args, &peer, &wanted, files, &place)
                                           : fetch_into(args, &peer, &wanted, files, owner);
        filer_close(files);
    }
    get_owner_end(folder);
    free(owner);
    close(folder);
    return status;
}

static const cli_option options[] = {
    {"follow", 0, NULL, "wait for more, and ride out outages"},
    {"archive", 0, NULL, "fetch from its archives and watched folders, not its queue"},
    {"json", 0, NULL, "print the counts as JSON"},
    {0},
};

const cli_command get_command = {
    .name = "get",
    .operands = "HOST[:PORT] DIR",
    .summary = "fetch a relay's products into a folder, with no queue here",
    .details = "Each product is verified, and filed as DIR/ID. The relay needs an ALLOW line. No\n"
               "hold is moved. The exit status is 1 if one is lost there before its turn, or\n"
               "its id cannot be a path. Of two different files with one name, the older is kept\n"
               "under DIR/.versions.",
    .example = "pqrelay get hub.example.org -f 'muser.*' --since 2h /data/in",
    .options = {cli_select_options, options, cli_protocol_options, cli_remote_options,
                cli_transfer_options},
    .least = 2,
    .most = 2,
    .run = run,
};
