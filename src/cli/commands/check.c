#include "relay/rules/check.h"
#include "base/alloc.h"
#include "base/units.h"
#include "cli/common/command.h"
#include "relay/config/cluster.h"
#include "relay/supervisor/check_config.h"

#include <stdio.h>
#include <stdlib.h>

static int conclude(const char *path, const findings *found)
{
    if (found->errors)
        return EXIT_USAGE;
    if (found->warnings)
        printf("%s: ok, with %s\n", path, show_amount(found->warnings, "warning").text);
    else
        printf("%s: ok\n", path);
    return EXIT_DONE;
}

static int check_configs(const cli_args *args)
{
    size_t count = cli_operand_count(args) ? (size_t)cli_operand_count(args) : 1;
    findings *found = must_alloc(count, sizeof *found);
    config **relays = (config **)must_alloc(count, sizeof(config *));
    for (size_t i = 0; i < count; i++)
        relays[i] = check_config(config_path(cli_operand(args, (int)i)), &found[i]);
    check_cluster(relays, count, found);
    int status = EXIT_DONE;
    for (size_t i = 0; i < count; i++) {
        if (conclude(config_path(cli_operand(args, (int)i)), &found[i]) != EXIT_DONE)
            status = EXIT_USAGE;
        config_free(relays[i]);
    }
    free((void *)relays);
    free(found);
    return status;
}

static int check(const cli_args *args)
{
    const char *rules = cli_value(args, "rules");
    if (!rules)
        return check_configs(args);
    if (cli_operand_count(args))
        return cli_misuse(args, "give a CONFIG or --rules FILE, not both");
    findings found = {0};
    rules_check(rules, cli_flag(args, "ldm-words"), &found);
    return conclude(rules, &found);
}

static const cli_option options[] = {
    {"rules", 0, "FILE", "check this rule file, in place of a config"},
    {"ldm-words", 0, NULL, "with --rules: as for a RULES line with ldm-words=yes"},
    {0},
};

const cli_command check_command = {
    .name = "check",
    .operands = "[CONFIG...]",
    .summary = "check a config, with its included files and rules",
    .details = "It lists every error and warning, by file and line, and touches no network and no\n"
               "queue. The exit status is 2 if there are errors. Given the configs of relays that\n"
               "share a feed, it also finds a part that none takes.",
    .example = "pqrelay check hub.conf",
    .options = {options},
    .most = CLI_MANY,
    .run = check,
};
