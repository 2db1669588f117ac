#include "cli/common/command.h"
#include "relay/common/log.h"
#include "relay/supervisor/check_config.h"
#include "relay/supervisor/supervisor.h"

static int run(const cli_args *args)
{
    if (cli_flag(args, "verbose"))
        log_set_level(LOG_LEVEL_DEBUG);
    const char *log = cli_value(args, "log");
    pq_error error;
    if (log && !log_to_file(log)) {
        error_fill_system(&error, "cannot write the log %s", log);
        return cli_fail(&error);
    }
    config *settings = check_config(config_path(cli_operand(args, 0)), &(findings){0});
    if (!settings)
        return EXIT_USAGE;
    return supervise(settings, &error) == PQ_OK ? EXIT_DONE : cli_fail(&error);
}

static const cli_option options[] = {
    {"verbose", 'v', NULL, "log each file and other detail"},
    {"log", 0, "FILE", "append the log to this file, and begin it anew once it is moved away"},
    {0},
};

const cli_command run_command = {
    .name = "run",
    .operands = "[CONFIG]",
    .summary = "run a relay, in the foreground",
    .details = "It logs to stderr, and says \"ready\" once it is listening. SIGHUP reloads the\n"
               "config; SIGTERM stops the relay cleanly.",
    .example = "pqrelay run hub.conf",
    .options = {options},
    .most = 1,
    .run = run,
};
