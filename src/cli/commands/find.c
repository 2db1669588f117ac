#include "relay/status/find.h"

#include "base/units.h"
#include "cli/common/listing.h"
#include "cli/common/queue_options.h"
#include "relay/status/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool print_json(void *context, const char *directory, const catalogue_row *row)
{
    (void)context;
    json_print_line(json_of_row(directory, row));
    return !ferror(stdout);
}

static bool print_line(void *context, const char *directory, const catalogue_row *row)
{
    bool *wants_titles = context;
    if (*wants_titles)
        printf("%-20s  %-8s  %13s  %s\n", "FILED", "STATE", "BYTES", "PATH");
    *wants_titles = false;
    printf("%-20s  %-8s  %13" PRIu64, show_time(row->filed).text, catalogue_state_name(row->state),
           row->info.size);
    print_escaped("  ", directory);
    print_escaped("/", row->path);
    if (!strstr(row->path, row->info.id))
        print_escaped("  as ", row->info.id);
    putchar('\n');
    return !ferror(stdout);
}

static int run(const cli_args *args)
{
    cli_selection selection;
    if (cli_parse_selection(args, &selection) != EXIT_DONE)
        return EXIT_USAGE;
    selector_free(selection.selector);
    config *settings = config_load(config_path(cli_operand(args, 0)), &(findings){0});
    if (!settings)
        return EXIT_USAGE;
    bool wants_titles = isatty(STDOUT_FILENO);
    find_query query = {cli_value(args, "feeds"),
                        cli_value(args, "pattern"),
                        selection.since,
                        selection.until,
                        cli_flag(args, "versions"),
                        cli_flag(args, "json") ? print_json : print_line,
                        &wants_titles};
    pq_error error;
    pq_status status =
        config_has(settings, CONFIG_STORE)
            ? find_files(settings, &query, &error)
            : error_set(&error, PQ_NOT_FOUND, "this config has no STORE line, so no archive");
    config_free(settings);
    return status == PQ_OK ? EXIT_DONE : cli_fail(&error);
}

static const cli_option options[] = {
    {"versions", 0, NULL, "list replaced versions too"},
    {"json", 0, NULL, "one JSON object a line"},
    {0},
};

const cli_command find_command = {
    .name = "find",
    .operands = "[CONFIG]",
    .summary = "list what this relay's archives have",
    .details = "Times are those of filing. In a large archive, start the pattern with ^ and the\n"
               "beginning of the id. The relay need not be running.",
    .example = "pqrelay find centre.conf -p '^night1/' --since 1d",
    .options = {cli_select_options, options},
    .most = 1,
    .run = run,
};
