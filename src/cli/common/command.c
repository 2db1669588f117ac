#include "cli/common/command.h"

#include "base/bytes.h"
#include "relay/common/log.h"

#include <assert.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum { OPTIONS_MAX = 32, LONG_ONLY = 256 };

static const cli_option help_option = {"help", 'h', NULL, "show this text"};
static const cli_option config_option = {"config", 0, "CONFIG", "the same as the operand"};

struct cli_args {
    const cli_command *command;
    const cli_option *options[OPTIONS_MAX];
    const char *values[OPTIONS_MAX];
    int count;
    char **operands;
    int operand_count;
};

static bool takes_config(const cli_command *command)
{
    return command->operands && strstr(command->operands, "CONFIG");
}

static void gather_options(cli_args *args)
{
    for (int list = 0; list < CLI_OPTION_LISTS; list++) {
        for (const cli_option *each = args->command->options[list]; each && each->name; each++) {
            assert(args->count < OPTIONS_MAX - 2);
            args->options[args->count++] = each;
        }
    }
    if (takes_config(args->command))
        args->options[args->count++] = &config_option;
    args->options[args->count++] = &help_option;
}

static void print_help(const cli_args *args)
{
    const cli_command *command = args->command;
    printf("Usage: pqrelay %s [OPTION]... %s\n\n%s\n", command->name,
           command->operands ? command->operands : "", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nOptions:");
    for (int i = 0; i < args->count; i++) {
        const cli_option *option = args->options[i];
        char letter[] = {'-', option->letter, ',', '\0'}, name[64];
        snprintf(name, sizeof name, "--%s %s", option->name, option->value ? option->value : "");
        printf("  %3s %-20s %s\n", option->letter ? letter : "", name, option->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

static int code_of(const cli_args *args, int index)
{
    return args->options[index]->letter ? args->options[index]->letter : LONG_ONLY + index;
}

static int parse_options(cli_args *args, int argc, char **argv)
{
    struct option table[OPTIONS_MAX + 1] = {0};
    char letters[2 * OPTIONS_MAX + 2] = ":", *end = letters + 1;
    for (int i = 0; i < args->count; i++) {
        const cli_option *option = args->options[i];
        table[i] = (struct option){option->name, option->value != NULL, NULL, code_of(args, i)};
        if (option->letter)
            end = stpcpy(end, (char[]){option->letter, option->value ? ':' : '\0', '\0'});
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == ':')
            return cli_misuse(args, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            return cli_misuse(args, "unknown option -%c", optopt);
        if (code == '?')
            return cli_misuse(args, "unknown option %s", argv[optind - 1]);
        for (int i = 0; i < args->count; i++)
            if (code_of(args, i) == code)
                args->values[i] = optarg ? optarg : "";
    }
    if (takes_config(args->command) && cli_flag(args, "config"))
        argv[--optind] = (char *)cli_value(args, "config");
    args->operands = argv + optind;
    args->operand_count = argc - optind;
    return EXIT_DONE;
}

int cli_run(const cli_command *command, int argc, char **argv)
{
    cli_args args = {.command = command};
    gather_options(&args);
    int status = parse_options(&args, argc, argv);
    if (status != EXIT_DONE)
        return status;
    if (cli_flag(&args, "help")) {
        print_help(&args);
        return EXIT_DONE;
    }
    if (args.operand_count < command->least)
        return cli_misuse(&args, "expected %s", command->operands);
    if (args.operand_count > command->most)
        return cli_misuse(&args, "unexpected argument \"%s\"", args.operands[command->most]);
    return command->run(&args);
}

const char *cli_value(const cli_args *args, const char *name)
{
    for (int i = 0; i < args->count; i++)
        if (strcmp(args->options[i]->name, name) == 0)
            return args->values[i];
    assert(!"the command declares this option");
    return NULL;
}

bool cli_flag(const cli_args *args, const char *name)
{
    return cli_value(args, name) != NULL;
}

bool cli_declares(const cli_args *args, const char *name)
{
    for (int i = 0; i < args->count; i++)
        if (strcmp(args->options[i]->name, name) == 0)
            return true;
    return false;
}

int cli_operand_count(const cli_args *args)
{
    return args->operand_count;
}

const char *cli_operand(const cli_args *args, int index)
{
    return index < args->operand_count ? args->operands[index] : NULL;
}

int cli_misuse(const cli_args *args, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_error("%s; see \"pqrelay %s --help\"", message, args->command->name);
    return EXIT_USAGE;
}

int cli_fail(const pq_error *error)
{
    log_error("%s", error->message);
    return EXIT_FAILED;
}

static volatile sig_atomic_t stop_signal;

static void note_stop(int number)
{
    stop_signal = number;
}

void cli_catch_stops(bool once)
{
    struct sigaction action = {.sa_handler = note_stop, .sa_flags = once ? (int)SA_RESETHAND : 0};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool cli_stopped(void *unused)
{
    (void)unused;
    return stop_signal;
}
