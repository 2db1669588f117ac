#include "base/units.h"
#include "cli/common/queue_options.h"
#include "cli/common/run_rules.h"
#include "relay/rules/check.h"
#include "relay/rules/explain.h"

#include <unistd.h>

enum { CHILDREN_MAX = 4096 };

static int read_settings(const cli_args *args, config_rules *settings)
{
    const char *directory = cli_value(args, "dir"), *timeout = cli_value(args, "timeout");
    const char *children = cli_value(args, "children");
    *settings = (config_rules){.file = (char *)cli_operand(args, 0),
                               .directory = (char *)(directory ? directory : "."),
                               .timeout = RULES_TIMEOUT,
                               .ldm_words = cli_flag(args, "ldm-words")};
    const char *retry = cli_value(args, "retry");
    uint64_t most = RULES_CHILDREN;
    pq_error error;
    if ((timeout && parse_duration(timeout, &settings->timeout, &error) != PQ_OK) ||
        (retry && parse_retry(retry, &settings->retry, &error) != PQ_OK) ||
        (children && parse_count(children, &most, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    if (settings->timeout <= 0)
        return cli_misuse(args, "--timeout must be more than 0");
    if (most < 1 || most > CHILDREN_MAX)
        return cli_misuse(args, "--children must be from 1 to %d", CHILDREN_MAX);
    settings->children = (unsigned)most;
    return EXIT_DONE;
}

static int explain(const cli_args *args, const config_rules *settings)
{
    const char *created = cli_value(args, "created"), *number = cli_value(args, "number");
    feed_name feed;
    pq_info info = {.id = cli_operand(args, 1), .feed = feed.name, .created = clock_wall()};
    pq_error error;
    if (!info.id)
        return cli_misuse(args, "--explain takes a feed and an id");
    const char *file = settings->file;
    if (access(file, F_OK) != 0 && access(info.id, F_OK) == 0) { /* --explain FEED ID RULES */
        file = info.id;
        info.id = settings->file;
    }
    if (feed_parse(cli_value(args, "explain"), &feed, &error) != PQ_OK ||
        (created && parse_time(created, info.created, &info.created, &error) != PQ_OK) ||
        (number && parse_count(number, &info.number, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    info.feed_mask = feed.mask;
    rule_table *table = table_load(file, NULL, NULL, &(findings){0});
    if (!table)
        return EXIT_USAGE;
    rules_explain(table, &info, settings->ldm_words, stdout);
    table_free(table);
    return EXIT_DONE;
}

/* Takes over the table. */
static int file_queue(const rules_job *job, rule_table *table)
{
    standalone alone = {.job = *job,
                        .keep_position = !job->once,
                        .first_start = INT64_MAX,
                        .greeting = job->once ? NULL : "ready"};
    if (!job->once)
        log_as_daemon(NULL);
    pq_error error;
    pq_status status = standalone_run(&alone, table, &error);
    return status == PQ_OK ? EXIT_DONE : cli_fail(&error);
}

static int run(const cli_args *args)
{
    rules_job job = {.once = cli_flag(args, "once")};
    int status = read_settings(args, &job.settings);
    if (status != EXIT_DONE)
        return status;
    if (cli_flag(args, "explain"))
        return explain(args, &job.settings);
    if (cli_operand(args, 1))
        return cli_misuse(args, "unexpected argument \"%s\"", cli_operand(args, 1));

    cli_selection selection;
    status = cli_parse_selection(args, &selection);
    if (status != EXIT_DONE)
        return status;
    job.selection = selection.selector;
    job.since = job.once || cli_flag(args, "since") ? selection.since : FROM_CURSOR;
    job.until = cli_flag(args, "until") ? selection.until : 0;
    rule_table *table =
        rules_check_and_load(job.settings.file, job.settings.ldm_words, &(findings){0});
    status = table ? cli_open_queue(args, false, &job.queue) : EXIT_USAGE;
    if (status == EXIT_DONE)
        status = file_queue(&job, table);
    else
        table_free(table);
    pq_close(job.queue);
    selector_free(selection.selector);
    return status;
}

static const cli_option options[] = {
    {"dir", 'd', "DIR", "where relative paths start, and commands run (default: here)"},
    {"once", 0, NULL, "do the whole queue, wait for the commands, and exit"},
    {"timeout", 't', "DURATION", "how long a command may hold up the rules (60s)"},
    {"retry", 0, "DURATION", "try a failed PIPE -close or EXEC again for so long, or forever"},
    {"children", 0, "N", "commands that may run at once (32)"},
    {"ldm-words", 0, NULL, "split text from an id at its blanks, as LDM does"},
    {"explain", 0, "FEED ID", "show what the rules would do with such a product"},
    {"created", 0, "T", "with --explain: its creation time (now)"},
    {"number", 0, "N", "with --explain: its sequence number (0)"},
    {0},
};

const cli_command act_command = {
    .name = "act",
    .operands = "RULES",
    .summary = "file and decode products by the rules of an LDM pqact.conf",
    .details = "Without --once it follows the queue from where it last stopped; the first time,\n"
               "from now. SIGHUP reads RULES again. With --once or --until, the exit\n"
               "status is 1 if an action failed, or a product was lost before its turn.",
    .example = "pqrelay act pqact.conf --explain 'IDS|DDPLUS' 'SAUS70 KWBC 010000'",
    .options = {options, cli_queue_options, cli_select_options},
    .least = 1,
    .most = 2,
    .run = run,
};
