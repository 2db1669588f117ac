#include "cli/common/listing.h"
#include "cli/common/walk.h"
#include "relay/status/json.h"

#include <stdio.h>
#include <unistd.h>

static const cli_option options[] = {
    {"follow", 0, NULL, "go on with new products as they come"},
    {"json", 0, NULL, "one JSON object a line"},
    {0},
};

static bool print_json(void *context, pq_reader *reader, const pq_product *product)
{
    (void)context, (void)reader;
    json_print_line(json_of_product(product));
    return true;
}

static bool print_line(void *context, pq_reader *reader, const pq_product *product)
{
    (void)reader;
    bool *wants_titles = context;
    if (*wants_titles)
        print_product_titles();
    *wants_titles = false;
    print_product(product);
    return true;
}

static int run(const cli_args *args)
{
    bool wants_titles = isatty(STDOUT_FILENO);
    product_walk walk = {.follow = cli_flag(args, "follow"),
                         .visit = cli_flag(args, "json") ? print_json : print_line,
                         .context = &wants_titles};
    int status = walk_open(args, &walk);
    if (status == EXIT_DONE && (status = walk_run(&walk)) == EXIT_DONE && walk.incomplete)
        status = EXIT_FAILED;
    walk_close(&walk);
    return status;
}

const cli_command list_command = {
    .name = "list",
    .summary = "describe the products in a queue, oldest first",
    .example = "pqrelay list -q queue -f 'muser.*' -p '\\.fits$' --since 2h",
    .options = {cli_queue_options, cli_select_options, options},
    .run = run,
};
