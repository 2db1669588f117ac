#include "relay/audit/audit.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/command.h"
#include "cli/common/progress.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/status/json.h"

#include <string.h>

typedef struct display {
    const audit_job *job;
    progress bar;
    FILE *list;
} display;

static bool show_progress(void *context, uint64_t bytes, uint64_t files)
{
    progress_add(&((display *)context)->bar, bytes, files);
    return !cli_stopped(NULL);
}

static void show_file(void *context, const char *what, const char *path)
{
    display *out = context;
    char top[4 * FILED_PATH_MAX], below[4 * FILED_PATH_MAX];
    progress_clear(&out->bar);
    fprintf(out->list, "%s %s/%s\n", what,
            text_escape(top, sizeof top, out->job->line->store.directory),
            text_escape(below, sizeof below, path));
}

static void show_counts(const audit_counts *counts, bool json)
{
    if (json) {
        json_t *line = json_object();
#define X(name) json_object_set_new(line, #name, json_of_count(counts->name));
        AUDIT_COUNTS(X)
#undef X
        json_print_line(line);
        return;
    }
    printf("%s checked: %s missing, %s damaged, %s unreadable; %s not in the catalogue%s\n",
           show_count(counts->checked).text, show_count(counts->missing).text,
           show_count(counts->damaged).text, show_count(counts->unreadable).text,
           show_count(counts->unknown).text, counts->adopted ? " until now" : "");
}

static bool succeeds(const audit_job *job, audit_counts *counts)
{
    pq_error error;
    pq_status status = audit_archive(job, counts, &error);
    progress_clear(&((display *)job->context)->bar);
    if (status != PQ_OK)
        log_error("%s", error.message);
    return status == PQ_OK;
}

static int audit_all(const cli_args *args, const config *settings)
{
    bool json = cli_flag(args, "json"), well = true;
    audit_job job = {.settings = settings,
                     .quick = cli_flag(args, "quick"),
                     .lost = cli_flag(args, "lost"),
                     .forget = cli_flag(args, "forget"),
                     .adopt = cli_flag(args, "adopt"),
                     .progress = show_progress,
                     .found = show_file};
    display out = {&job, progress_start(0), json ? stderr : stdout};
    job.context = &out;
    audit_counts counts = {0};
    cli_catch_stops(true);
    for (size_t i = 0; i < settings->line_count; i++) {
        job.line = &settings->lines[i];
        if (config_is_archive(settings, job.line) && !cli_stopped(NULL))
            well &= succeeds(&job, &counts);
    }
    show_counts(&counts, json);
    well &= !cli_stopped(NULL);
    return well && !counts.missing && !counts.damaged && !counts.unreadable ? EXIT_DONE
                                                                            : EXIT_FAILED;
}

static int run(const cli_args *args)
{
    config *settings = config_load(config_path(cli_operand(args, 0)), &(findings){0});
    if (!settings)
        return EXIT_USAGE;
    int status = config_has(settings, CONFIG_STORE)
                     ? audit_all(args, settings)
                     : cli_misuse(args, "%s has no STORE line", settings->path);
    config_free(settings);
    return status;
}

static const cli_option options[] = {
    {"quick", 0, NULL, "compare only sizes and times of modification"},
    {"adopt", 0, NULL, "list unknown files, and add them; this rebuilds a lost catalogue"},
    {"lost", 0, NULL, "record the missing files, even if they are over a tenth"},
    {"forget", 0, NULL, "give up the missing files"},
    {"json", 0, NULL, "print the counts as JSON, and the files on stderr"},
    {0},
};

const cli_command audit_command = {
    .name = "audit",
    .operands = "[CONFIG]",
    .summary = "check the archives' files against their catalogues",
    .details = "It reads each file back, oldest check first, whether or not the relay runs, and\n"
               "exits with 1 if any is missing or damaged. It changes no file of an archive.",
    .example = "pqrelay audit centre.conf --quick",
    .options = {options},
    .most = 1,
    .run = run,
};
