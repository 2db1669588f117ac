#include "relay/store/commands.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/common/product_environment.h"
#include "relay/common/safe_path.h"
#include "relay/worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define RETRY_LEAST (250 * MILLISECOND)
#define RETRY_MOST (30 * SECOND)
#define LOOK_EVERY SECOND /* for what `mirror` has filed */
enum { STOP_PATIENCE_MS = 1000 };

struct commands {
    const config_line *line;
    counter_row *row;
    owed current; /* its file is NULL between commands */
    char *argument;
    pid_t child; /* 0: none */
    int child_fd;
    bool has_succeeded; /* and the catalogue has yet to be told */
    int64_t pause, next_try, next_count;
};

commands *commands_new(const config_line *line, counter_row *row)
{
    commands *job = must_alloc(1, sizeof *job);
    *job = (commands){.line = line, .row = row, .child_fd = -1};
    row->command_failing = row->commands_owed = 0;
    return job;
}

int commands_fd(const commands *job)
{
    return job->child_fd;
}

static char **words_of(const commands *job)
{
    const config_store *store = &job->line->store;
    return job->current.kind == OWED_ON_SET ? store->on_set.words : store->on_file.words;
}

static void note_failure(commands *job, const char *outcome)
{
    char *text = must_format("%.150s %s for %.250s", words_of(job)[0], outcome, job->argument);
    if (!job->pause)
        log_warn("%s; it is tried again until it exits 0", text);
    counters_set_failing_command(job->row, text);
    free(text);
    job->row->command_failing = 1;
    job->row->failures += !job->pause;
    job->pause = MIN(MAX(2 * job->pause, RETRY_LEAST), RETRY_MOST);
    job->next_try = clock_steady() + job->pause;
}

/* Returns only on failure. */
static void become_command(const char *directory, char **words, char **environment, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close(STDIN_FILENO);
    if (open("/dev/null", O_RDONLY) == STDIN_FILENO && setpgid(0, 0) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && chdir(directory) == 0)
        execvpe(words[0], words, environment);
}

/* posix_spawn() cannot tie a child to our life. Returns an errno, or 0. */
static int spawn(commands *job, char **words, char **environment)
{
    int ends[2], cause = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        become_command(job->line->store.command_directory, words, environment, parent);
        _exit(write(ends[1], &errno, sizeof errno) < 0 ? 126 : 127);
    }
    if (child < 0)
        cause = errno;
    close(ends[1]);
    if (child > 0 && read(ends[0], &cause, sizeof cause) > 0)
        waitpid(child, NULL, 0);
    close(ends[0]);
    if (!cause) {
        job->child = child;
        job->child_fd = (int)syscall(SYS_pidfd_open, child, 0);
    }
    return cause;
}

static void start(commands *job)
{
    char **given = words_of(job);
    size_t count = 0;
    while (given[count])
        count++;
    char **words = (char **)must_alloc(count + 2, sizeof *words);
    memcpy((void *)words, (void *)given, count * sizeof *words);
    words[count] = job->argument;
    char **environment = product_environment(&job->current.file->info);
    int cause = spawn(job, words, environment);
    product_environment_free(environment);
    free((void *)words);
    if (cause) {
        char *outcome = must_format("cannot be run (%s)", strerror(cause));
        note_failure(job, outcome);
        free(outcome);
    }
}

static void reap(commands *job, int flags)
{
    int outcome;
    if (!job->child || waitpid(job->child, &outcome, flags) != job->child)
        return;
    close(job->child_fd);
    job->child = 0;
    job->child_fd = -1;
    if (!(job->has_succeeded = outcome == 0) && flags)
        note_failure(job, process_outcome(outcome).text);
}

static void drop_current(commands *job)
{
    free(job->current.file);
    free(job->argument);
    job->current.file = NULL;
    job->argument = NULL;
}

static void note_success(commands *job, catalogue *rows)
{
    owed_remove(rows, job->current.file->key);
    if (catalogue_commit(rows, NULL) != PQ_OK)
        return;
    if (job->pause)
        log_info("%s works again", words_of(job)[0]);
    job->has_succeeded = false;
    job->row->command_failing = 0;
    job->pause = job->next_try = 0;
    drop_current(job);
}

/* The argument is an absolute path, so it cannot pass for an option. */
static void take_next(commands *job, catalogue *rows)
{
    while (owed_next(rows, job->line->cursor, false, 0, &job->current) && !words_of(job)) {
        log_warn("commands that were owed are given up, since the line no longer has %s",
                 job->current.kind == OWED_ON_SET ? "on-set=" : "on-file=");
        owed_remove_kind(rows, job->line->cursor, job->current.kind);
        drop_current(job);
    }
    if (!job->current.file)
        return;
    const char *path = job->current.file->path;
    size_t length = job->current.kind == OWED_ON_SET ? path_folder_length(path) : strlen(path);
    job->argument =
        must_format("%s%s%.*s", job->line->store.directory, length ? "/" : "", (int)length, path);
}

int64_t commands_step(commands *job, catalogue *rows)
{
    reap(job, WNOHANG);
    if (job->has_succeeded)
        note_success(job, rows);
    if (!job->current.file)
        take_next(job, rows);
    int64_t now = clock_steady();
    if (!job->current.file || now >= job->next_count) {
        job->row->commands_owed = owed_count_commands(rows, job->line->cursor);
        job->next_count = job->current.file ? now + LOOK_EVERY : 0;
    }
    catalogue_commit(rows, NULL);
    bool is_waiting = job->current.file && !job->child && !job->has_succeeded;
    if (is_waiting && now >= job->next_try)
        start(job);
    if (is_waiting && !job->child)
        return job->next_try;
    const config_store *store = &job->line->store;
    return store->on_file.words || store->on_set.words ? now + LOOK_EVERY : INT64_MAX;
}

void commands_free(commands *job, catalogue *rows)
{
    if (job->child) {
        kill(-job->child, SIGTERM);
        poll(&(struct pollfd){job->child_fd, POLLIN, 0}, 1, STOP_PATIENCE_MS);
        kill(-job->child, SIGKILL);
        reap(job, 0);
    }
    if (job->has_succeeded && rows)
        note_success(job, rows);
    drop_current(job);
    free(job);
}
