#include "cli/common/mirroring.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "relay/common/log.h"
#include "relay/status/json.h"

static void show_progress(void *context, const mirror_counts *counts)
{
    progress *bar = &((mirroring *)context)->bar;
    if (!counts->received) /* the comparison is no part of the rate */
        bar->started = clock_steady();
    bar->total_bytes = counts->wanted_bytes;
    progress_add(bar, counts->received - bar->bytes, counts->fetched - bar->products);
}

static void show_file(void *context, mirror_event event, const char *id, const char *reason)
{
    mirroring *self = context;
    char escaped[4 * PQ_ID_MAX + 1];
    progress_clear(&self->bar);
    if (event == MIRROR_FAILED)
        log_error("%s: %s", id, reason);
    else
        fprintf(self->json ? stderr : stdout, "%s %s\n",
                event == MIRROR_MENDED ? "mended" : "would fetch",
                text_escape(escaped, sizeof escaped, id));
}

void mirroring_start(mirroring *self, const cli_args *args)
{
    self->json = cli_flag(args, "json");
    self->bar = progress_start(0);
    self->job.progress = show_progress;
    self->job.found = show_file;
    self->job.context = self;
}

static void summarise(const mirroring *self)
{
    const mirror_counts *counts = &self->counts;
    bool dry_run = self->job.dry_run;
    uint64_t files = dry_run ? counts->wanted : counts->fetched;
    uint64_t bytes = dry_run ? counts->wanted_bytes : counts->bytes;
    if (self->json)
        json_print_line(json_pack("{s:o, s:o, s:o, s:o}", "fetched", json_of_count(files), "bytes",
                                  json_of_count(bytes), "failed", json_of_count(counts->failed),
                                  "mended", json_of_count(counts->mended)));
    else if (dry_run)
        printf("%s to fetch; %s\n", show_count(files).text, show_size(bytes).text);
    else
        printf("%s fetched, %s failed; %s at %s\n", show_count(files).text,
               show_count(counts->failed).text, show_size(bytes).text,
               progress_rate(&self->bar, counts->received).text);
}

int mirroring_finish(mirroring *self, pq_status status, const pq_error *error)
{
    progress_clear(&self->bar);
    if (status != PQ_OK)
        return cli_fail(error);
    summarise(self);
    return self->counts.failed ? EXIT_FAILED : EXIT_DONE;
}
