#include "cli/common/queue_options.h"
#include "cli/common/sizing.h"
#include "pq/inspect.h"
#include "pq/upkeep.h"
#include "relay/common/log.h"

#include <stdlib.h>

static const cli_option options[] = {
    {"clobber", 'c', NULL, "replace the file if it exists, unless it is in use or has products"},
    {"force", 0, NULL, "with -c: replace it even if it has products, which are lost"},
    {0},
};

static int run(const cli_args *args)
{
    pq_limits limits;
    pq_error error;
    char *path;
    int status = cli_parse_limits(args, &limits);
    if (status == EXIT_DONE && pq_limits_resolve(&limits, &error) != PQ_OK)
        status = cli_misuse(args, "%s", error.message);
    if (status != EXIT_DONE || (status = cli_queue_path(args, &path)) != EXIT_DONE)
        return status;
    pq_status result = cli_flag(args, "clobber")
                           ? pq_replace(path, &limits, cli_flag(args, "force"), &error)
                           : pq_create(path, &limits, &error);
    free(path);
    if (result == PQ_EXISTS) {
        log_error("%s: add -c to replace it, or use \"pqrelay resize\"", error.message);
        return EXIT_FAILED;
    }
    return result == PQ_OK ? EXIT_DONE : cli_fail(&error);
}

const cli_command create_command = {
    .name = "create",
    .summary = "make a new queue",
    .details = "The file is allocated in full. The size defaults to 1G.",
    .example = "pqrelay create -q /var/lib/pqrelay/queue -s 100G",
    .options = {cli_queue_options, cli_limit_options, options},
    .run = run,
};
