#include "base/alloc.h"
#include "cli/common/command.h"
#include "cli/common/status_text.h"
#include "relay/common/log.h"
#include "relay/status/json.h"
#include "relay/status/report.h"

#include <stdlib.h>
#include <unistd.h>

#define CLEAR_SCREEN "\033[H\033[J"

/* A relay keeps running when its config is spoilt, and should still be seen. */
static config *load(const char *path, bool quiet)
{
    findings found = {.quiet = true};
    config *settings = config_read(path, &found);
    if (found.errors && !settings->queue_given) {
        config_free(settings);
        return config_load(path, &(findings){.quiet = quiet});
    }
    if (found.errors && !quiet)
        log_warn("%s has errors, which \"pqrelay check\" lists", path);
    return settings;
}

static json_t *report_of_absence(const config *settings)
{
    char *summary = must_format("%s is not running; start it with: pqrelay run %s", settings->name,
                                settings->path);
    json_t *report =
        json_pack("{si so sb sb so}", "format", REPORT_FORMAT, "name", json_of_text(settings->name),
                  "running", false, "healthy", false, "summary", json_of_text(summary));
    free(summary);
    return report;
}

/* Opens everything anew, so that --watch follows a restart. */
static pq_status look_once(const config *settings, json_t **report, pq_error *error)
{
    counters *table;
    pq_status status = counters_open(settings->queue, &table, error);
    if (status == PQ_NOT_FOUND)
        *report = report_of_absence(settings);
    if (status != PQ_OK)
        return status;
    pq *queue = NULL;
    snapshot *look = snapshot_take(settings, table, &queue);
    /* That this user may not open the queue says nothing about the relay. */
    if (!queue && look->queue_error.status == PQ_SYSTEM) {
        *error = look->queue_error;
        status = PQ_SYSTEM;
    } else {
        *report = report_of(look);
    }
    snapshot_free(look);
    pq_close(queue);
    counters_close(table);
    return status;
}

static int show(const cli_args *args, const config *settings)
{
    json_t *report = NULL;
    pq_error error;
    pq_status status = look_once(settings, &report, &error);
    if (!report)
        return cli_fail(&error);
    bool watch = cli_flag(args, "watch"), screen = isatty(STDOUT_FILENO);
    if (cli_flag(args, "json")) {
        json_print_line(report);
    } else {
        fputs(watch && screen ? CLEAR_SCREEN : "", stdout);
        status_print(report, stdout);
        fputs(watch && !screen ? "\n" : "", stdout);
        json_decref(report);
    }
    return status == PQ_OK ? EXIT_DONE : EXIT_FAILED;
}

static int run(const cli_args *args)
{
    const char *path = config_path(cli_operand(args, 0));
    config *settings = load(path, false);
    if (!settings)
        return EXIT_USAGE;
    int status = show(args, settings);
    while (cli_flag(args, "watch") && fflush(stdout) == 0) {
        sleep(1);
        config *newer = load(path, true);
        if (newer) {
            config_free(settings);
            settings = newer;
        }
        status = show(args, settings);
    }
    config_free(settings);
    return status;
}

static const cli_option options[] = {
    {"json", 0, NULL, "print one JSON object on a line"},
    {"watch", 'w', NULL, "look again every second, until interrupted"},
    {0},
};

const cli_command status_command = {
    .name = "status",
    .operands = "[CONFIG]",
    .summary = "show whether data is flowing, and why not",
    .details = "The first line says how the relay is, or what is wrong and the remedy. The queue,\n"
               "links, holds and workers follow. Exits 1 if the relay is not running.",
    .example = "pqrelay status hub.conf --watch",
    .options = {options},
    .most = 1,
    .run = run,
};
