#include "cli/common/queue_options.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "relay/common/log.h"

#include <stdlib.h>
#include <unistd.h>

const cli_option cli_queue_options[] = {
    {"queue", 'q', "FILE", "the queue (default: $PQRELAY_QUEUE, else the config's)"},
    {"config", 0, "CONFIG", "use this config's queue"},
    {0},
};

const cli_option cli_select_options[] = {
    {"feeds", 'f', "FEEDS", "only these feeds"},
    {"pattern", 'p', "PATTERN", "only ids that match this POSIX extended pattern"},
    {"since", 0, "T", "only those inserted since T (ISO 8601, or a duration ago)"},
    {"until", 0, "T", "only those inserted until T"},
    {0},
};

config *cli_load_without_warnings(const char *file)
{
    config *settings = config_load(file, &(findings){.quiet = true});
    return settings ? settings : config_load(file, &(findings){0});
}

int cli_queue_path(const cli_args *args, char **path)
{
    const char *given = cli_value(args, "queue");
    if (!given)
        given = getenv("PQRELAY_QUEUE");
    if (given && *given) {
        *path = must_copy(given);
        return EXIT_DONE;
    }
    const char *file = config_path(cli_value(args, "config"));
    if (!cli_flag(args, "config") && access(file, F_OK) != 0)
        return cli_misuse(args, "no queue: give -q FILE or --config CONFIG (there is no %s)", file);
    config *settings = cli_load_without_warnings(file);
    if (!settings)
        return EXIT_USAGE;
    *path = must_copy(settings->queue);
    config_free(settings);
    return EXIT_DONE;
}

static int report_wait(void *context, const char *message)
{
    (void)context;
    log_warn("%s", message);
    return 0;
}

static int report_once_then_give_up(void *context, const char *message)
{
    static bool reported;
    if (reported)
        return 1;
    reported = true;
    return report_wait(context, message);
}

pq_status cli_open_path(const char *path, bool no_wait, pq **queue, pq_error *error)
{
    pq_options options = {no_wait, no_wait ? report_once_then_give_up : report_wait, NULL};
    return pq_open(path, &options, queue, error);
}

int cli_open_queue(const cli_args *args, bool no_wait, pq **queue)
{
    char *path = NULL;
    int status = cli_queue_path(args, &path);
    pq_error error;
    if (status == EXIT_DONE && cli_open_path(path, no_wait, queue, &error) != PQ_OK)
        status = cli_fail(&error);
    free(path);
    return status;
}

int cli_parse_selection(const cli_args *args, cli_selection *selection)
{
    const char *feeds = cli_value(args, "feeds"), *wanted = cli_value(args, "pattern");
    const char *since = cli_value(args, "since"), *until = cli_value(args, "until");
    *selection = (cli_selection){.until = INT64_MAX, .given = feeds || wanted || since || until};
    int64_t now = clock_wall();
    pq_error error;
    if ((since && parse_time(since, now, &selection->since, &error) != PQ_OK) ||
        (until && parse_time(until, now, &selection->until, &error) != PQ_OK) ||
        ((feeds || wanted) &&
         selector_add(&selection->selector, feeds, wanted, NULL, 0, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    return EXIT_DONE;
}
