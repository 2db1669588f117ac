#include "relay/rules/check.h"
#include "cli/common/command.h"
#include "relay/supervisor/check_config.h"

#include <stdio.h>

static int check(const cli_args *args)
{
    const char *rules = cli_value(args, "rules");
    if (rules && cli_operand_count(args))
        return cli_misuse(args, "give a CONFIG or --rules FILE, not both");
    const char *path = rules ? rules : config_path(cli_operand(args, 0));
    findings found = {0};
    if (rules)
        rules_check(path, cli_flag(args, "ldm-words"), &found);
    else
        config_free(check_config(path, &found));
    if (found.errors)
        return EXIT_USAGE;
    if (found.warnings)
        printf("%s: ok, with %u warning%s\n", path, found.warnings, found.warnings > 1 ? "s" : "");
    else
        printf("%s: ok\n", path);
    return EXIT_DONE;
}

static const cli_option options[] = {
    {"rules", 0, "FILE", "check this rule file, in place of a config"},
    {"ldm-words", 0, NULL, "with --rules: as for a RULES line with ldm-words=yes"},
    {0},
};

const cli_command check_command = {
    .name = "check",
    .operands = "[CONFIG]",
    .summary = "check a config, with its included files and rules",
    .details = "It lists every error and warning, by file and line, and touches no network and no\n"
               "queue. The exit status is 2 if there are errors.",
    .example = "pqrelay check hub.conf",
    .options = {options},
    .most = 1,
    .run = check,
};
