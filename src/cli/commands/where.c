#include "relay/status/where/where.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "cli/common/listing.h"
#include "cli/common/queue_options.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"
#include "relay/status/large_files.h"

#include <stdlib.h>
#include <unistd.h>

#define PAUSE (100 * MILLISECOND)

static const cli_option options[] = {
    {"wait", 0, "DURATION", "first wait up to this long for all to be safe"},
    {"json", 0, NULL, "one JSON object a line"},
    {0},
};

typedef struct listing {
    bool printing, json;
    bool all_safe;
} listing;

static void print_line(const json_t *line)
{
    printf("%-7s", field_text(line, "state"));
    print_escaped("  ", field_text(line, "id"));
    const json_t *archives = json_object_get(line, "archives");
    for (size_t i = 0; i < json_array_size(archives); i++) {
        const json_t *archive = json_array_get(archives, i);
        print_escaped(i ? ", " : "  filed by ", field_text(archive, "name"));
        printf(" at %.19sZ", field_text(archive, "filed"));
    }
    if (*field_text(line, "reason"))
        print_escaped("\n         ", field_text(line, "reason"));
    const json_t *progress = json_object_get(line, "progress");
    for (size_t i = 0; i < json_array_size(progress); i++) {
        const json_t *step = json_array_get(progress, i);
        char *words = large_file_words(step);
        print_escaped("\n         ", field_text(step, "stage"));
        print_escaped(", ", field_text(step, "by"));
        print_escaped(": ", words);
        free(words);
    }
    putchar('\n');
}

static bool note_line(void *context, json_t *line)
{
    listing *list = context;
    list->all_safe &= strcmp(field_text(line, "state"), "safe") == 0;
    if (list->printing && list->json)
        json_print_line(json_incref(line));
    else if (list->printing)
        print_line(line);
    json_decref(line);
    return list->printing || list->all_safe;
}

static pq_status look(const cli_args *args, const config *settings, listing *list, pq_error *error)
{
    pq_status status = PQ_OK;
    list->all_safe = true;
    for (int i = 1;
         i < cli_operand_count(args) && status == PQ_OK && (list->printing || list->all_safe); i++)
        status = where_find(settings, cli_operand(args, i), note_line, list, error);
    return status;
}

static int run(const cli_args *args)
{
    pq_error error;
    int64_t wait = 0, began = clock_steady();
    if (cli_flag(args, "wait") && parse_retry(cli_value(args, "wait"), &wait, &error) != PQ_OK)
        return cli_misuse(args, "--wait: %s", error.message);
    config *settings = cli_load_without_warnings(cli_operand(args, 0));
    if (!settings)
        return EXIT_USAGE;
    listing list = {.json = cli_flag(args, "json")};
    for (int64_t now = began;
         now - began < wait && look(args, settings, &list, NULL) == PQ_OK && !list.all_safe;
         now = clock_steady())
        usleep((useconds_t)MIN(PAUSE + 4 * (clock_steady() - now), 10 * SECOND));
    list.printing = true;
    pq_status status = look(args, settings, &list, &error);
    config_free(settings);
    return status != PQ_OK ? cli_fail(&error) : list.all_safe ? EXIT_DONE : EXIT_FAILED;
}

const cli_command where_command = {
    .name = "where",
    .operands = "CONFIG PATH...",
    .summary = "show how far files have come, and why any is stuck",
    .details =
        "A PATH is a watched file or folder, or an id. Each file is waiting, queued, sent, safe\n"
        "or unknown. The exit status is 0 only if all are safe.",
    .example = "pqrelay where telescope.conf /data/out/2024-03-01 --wait 10m",
    .options = {options},
    .least = 2,
    .most = CLI_MANY,
    .run = run,
};
