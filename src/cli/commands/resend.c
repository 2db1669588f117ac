#include "base/alloc.h"
#include "base/text.h"
#include "cli/common/command.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/watch/worker.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where `given` is below the line's directory, for the caller to free; or NULL. What is not found
 * from the working directory is tried as an id. */
static char *locate(const config_line *line, const char *given)
{
    char top[PATH_MAX], real[PATH_MAX];
    if (line->kind != CONFIG_WATCH || !realpath(line->watch.directory, top))
        return NULL;
    const char *below = realpath(given, real) ? path_below(top, real) : NULL;
    char *as_id = path_resolve(top, given);
    if (!below && *given && realpath(as_id, real))
        below = path_below(top, real);
    free(as_id);
    return below ? must_copy(below) : NULL;
}

static pq_status ask(const config *settings, const config_line *line, const char *path,
                     pq_error *error)
{
    char *whole = path_resolve(line->watch.directory, path), shown[4 * PATH_MAX];
    struct stat file;
    pq_status status;
    if (stat(whole, &file) != 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        status = error_set(error, PQ_INVALID, "it is neither a regular file nor a folder");
    else
        status = watch_ask_resend(settings, line, path, S_ISDIR(file.st_mode), error);
    if (status == PQ_OK)
        printf("%s will be sent again\n", text_escape(shown, sizeof shown, whole));
    free(whole);
    return status;
}

/* It is enough that one of the lines which watch it takes it. */
static bool resend_path(const config *settings, const char *given)
{
    pq_error error;
    if (access(given, F_OK) == 0)
        error_fill(&error, PQ_INVALID, "it is in no directory that %s watches", settings->path);
    else
        error_fill_system(&error, "cannot find it");
    bool asked = false, failed = false;
    for (size_t i = 0; i < settings->line_count && !failed; i++) {
        char *path = locate(&settings->lines[i], given);
        pq_status status = path ? ask(settings, &settings->lines[i], path, &error) : PQ_INVALID;
        asked |= status == PQ_OK;
        failed = status != PQ_OK && status != PQ_INVALID;
        free(path);
    }
    if (failed || !asked)
        log_error("%s: %s", given, error.message);
    return asked && !failed;
}

static int resend(const cli_args *args)
{
    config *settings = config_load(cli_operand(args, 0), &(findings){0});
    if (!settings)
        return EXIT_USAGE;
    int status = EXIT_DONE;
    for (int i = 1; i < cli_operand_count(args); i++)
        if (!resend_path(settings, cli_operand(args, i)))
            status = EXIT_FAILED;
    config_free(settings);
    return status;
}

const cli_command resend_command = {
    .name = "resend",
    .operands = "CONFIG PATH...",
    .summary = "send watched files again, as new versions",
    .details = "A PATH is a file or folder in a watched directory, or its id. A relay that is not\n"
               "running sends them when it starts.",
    .example = "pqrelay resend telescope.conf /data/out/2024-03-01",
    .least = 2,
    .most = CLI_MANY,
    .run = resend,
};
