#include "base/units.h"
#include "cli/common/queue_options.h"
#include "cli/common/sizing.h"
#include "pq/upkeep.h"
#include "relay/common/log.h"

#include <stdlib.h>

static int run(const cli_args *args)
{
    pq_limits limits;
    char *path;
    int status = cli_parse_limits(args, &limits);
    if (status == EXIT_DONE && !(limits.size | limits.slots | limits.max_product | limits.history))
        status = cli_misuse(args, "give a new size with -s, or another limit");
    if (status != EXIT_DONE || (status = cli_queue_path(args, &path)) != EXIT_DONE)
        return status;
    uint64_t dropped;
    pq_error error;
    pq_status result = pq_resize(path, &limits, &dropped, &error);
    free(path);
    if (result != PQ_OK)
        return result == PQ_INVALID ? cli_misuse(args, "%s", error.message) : cli_fail(&error);
    if (dropped)
        log_warn("the oldest %s did not fit, and %s evicted", show_amount(dropped, "product").text,
                 dropped == 1 ? "was" : "were");
    return EXIT_DONE;
}

const cli_command resize_command = {
    .name = "resize",
    .summary = "change the size of a queue that is not in use",
    .details = "Products, positions and the queue's id are kept, and nothing held is dropped.\n"
               "It works by copy and rename, so the disk needs room for both files.",
    .example = "pqrelay resize -q queue -s 200G",
    .options = {cli_queue_options, cli_limit_options},
    .run = run,
};
