#include "relay/scour/scour.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/command.h"
#include "relay/common/log.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

static void print_path(const char *path)
{
    char escaped[4 * PATH_MAX];
    puts(text_escape(escaped, sizeof escaped, path));
}

static int run(const cli_args *args)
{
    char *file = must_copy(cli_operand(args, 0));
    bool dry_run = cli_flag(args, "dry-run"), listing = dry_run || cli_flag(args, "verbose");
    scour_job job = {.file = cli_operand(args, 0),
                     .base = cli_flag(args, "dir") ? cli_value(args, "dir") : dirname(file),
                     .exclude_file = cli_value(args, "exclude"),
                     .empty_folders = cli_flag(args, "empty-folders"),
                     .dry_run = dry_run,
                     .deleted = listing ? print_path : NULL};
    scour_counts counts;
    pq_status status = scour_run(&job, &counts);
    free(file);
    fflush(stdout);
    if (listing && status != PQ_INVALID)
        log_info("%s %s (%s) and %s", dry_run ? "would delete" : "deleted",
                 show_amount(counts.files, "file").text, show_size(counts.bytes).text,
                 show_amount(counts.folders, "folder").text);
    return status == PQ_OK ? EXIT_DONE : status == PQ_INVALID ? EXIT_USAGE : EXIT_FAILED;
}

static const cli_option options[] = {
    {"dry-run", 'n', NULL, "list what would be deleted, and delete nothing"},
    {"verbose", 'v', NULL, "list what is deleted"},
    {"empty-folders", 'd', NULL, "also remove folders that are, or become, empty"},
    {"exclude", 'e', "FILE", "leave alone the directories that FILE lists, one a line"},
    {"dir", 0, "DIR", "where relative directories start (default: CONF's folder)"},
    {0},
};

const cli_command scour_command = {
    .name = "scour",
    .operands = "CONF",
    .summary = "delete old filed data, as an LDM scour.conf says",
    .details = "Each line of CONF is DIRECTORY AGE [GLOB], where AGE is D, D-hh, D-hh:mm, -hh or\n"
               "-hh:mm. Links below DIRECTORY are neither followed nor deleted.",
    .example = "pqrelay scour /etc/pqrelay/scour.conf --dry-run",
    .options = {options},
    .least = 1,
    .most = 1,
    .run = run,
};
