/* Picks the subcommand. */
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/common/command.h"
#include "cli/ldm/ldm.h"
#include "relay/common/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const cli_command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "cli/commands/commands.def"
#undef COMMAND
    NULL,
};

static void list_commands(FILE *to)
{
    fputs("Usage: pqrelay COMMAND [OPTION]...\n\n"
          "A store-and-forward relay for files and data feeds.\n\nCommands:\n",
          to);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(to, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fputs("\n\"pqrelay COMMAND --help\" gives options and an example.\n", to);
}

static int dispatch(int argc, char **argv)
{
    const char *nearest = "help";
    for (const cli_command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, argv[0]) == 0)
            return cli_run(*command, argc, argv);
        if (text_distance(argv[0], (*command)->name) < text_distance(argv[0], nearest))
            nearest = (*command)->name;
    }
    log_error("unknown command \"%s\" (did you mean %s?)", argv[0], nearest);
    return EXIT_USAGE;
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        list_commands(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("pqrelay " PACKAGE_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "help") != 0 && strcmp(argv[1], "--help") != 0 &&
        strcmp(argv[1], "-h") != 0)
        return dispatch(argc - 1, argv + 1);
    if (argc > 2)
        return dispatch(2, (char *[]){argv[2], "--help", NULL});
    list_commands(stdout);
    return EXIT_DONE;
}

static void explain_bus_error(int number)
{
    static const char message[] =
        "pqrelay: a mapped file can no longer be read: the queue was truncated while in use, or "
        "its disk is full or failing; check the disk, then run \"pqrelay verify\"\n";
    (void)number;
    write_all(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILED);
}

/* Otherwise a queue could be opened as stdout, and be printed over. Each is opened the wrong way
 * round, so that using it still fails. */
static bool occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd)
            return false;
    return true;
}

/* NFS may report a full disk only at the close. */
static bool finish_output(void)
{
    return fflush(stdout) == 0 && !ferror(stdout) && close(STDOUT_FILENO) == 0;
}

int main(int argc, char **argv)
{
    if (!occupy_closed_streams())
        return EXIT_FAILED;
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = explain_bus_error}, NULL);
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails with a cause */
    const ldm_command *alias = argc ? ldm_find(argv[0]) : NULL;
    int status = alias ? ldm_run(alias, argc, argv) : run(argc, argv);
    if (!finish_output() && status == EXIT_DONE) {
        log_error("cannot write the output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return status;
}
