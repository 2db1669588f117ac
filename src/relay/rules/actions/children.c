#include "relay/rules/actions/children.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "product/gap.h"
#include "relay/common/product_environment.h"
#include "relay/rules/actions/outputs.h"
#include "relay/rules/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_AFTER SECOND

struct children {
    runner_env *env;
    int signal_fd;
    unsigned most;
    child places[];
};

/* The living child after this one, or with NULL the first; NULL at the end. */
static child *next_living(children *running, child *one)
{
    for (one = one ? one + 1 : running->places; one < running->places + running->most; one++)
        if (one->pid)
            return one;
    return NULL;
}

children *children_new(unsigned most, runner_env *env)
{
    children *running = must_alloc(1, sizeof *running + most * sizeof(child));
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &ended, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    running->signal_fd = signalfd(-1, &ended, SFD_NONBLOCK | SFD_CLOEXEC);
    running->env = env;
    running->most = most;
    return running;
}

void children_free(children *running)
{
    children_close_inputs(running);
    for (child *one = next_living(running, NULL); one; one = next_living(running, one))
        if (one->kill_at)
            kill(-one->pid, SIGKILL);
        else if (one->handed.count)
            log_warn("%s is left running, so it is not known whether it succeeds for \"%s\"",
                     one->name, gap_product(&one->handed));
    for (unsigned i = 0; i < running->most; i++)
        free(running->places[i].name);
    close(running->signal_fd);
    free(running);
}

int children_fd(const children *running)
{
    return running->signal_fd;
}

bool child_succeeded(const child *one, pq_error *error)
{
    if (WIFSIGNALED(one->status))
        error_fill(error, PQ_SYSTEM, "%s was ended by a signal: %s", one->name,
                   strsignal(WTERMSIG(one->status)));
    else if (one->status)
        error_fill(error, PQ_SYSTEM, "%s exited with status %d", one->name,
                   WEXITSTATUS(one->status));
    return !one->status;
}

void child_hand(child *one, const pq_product *product)
{
    one->answerable = true;
    gap_add_failed(&one->handed, product);
}

static void report_loss(children *running, child *one)
{
    if (one->answerable)
        host_give_up(running->env, &one->handed);
    one->answerable = false;
}

void children_abandon(children *running)
{
    for (child *one = next_living(running, NULL); one; one = next_living(running, one))
        report_loss(running, one);
}

static uint64_t bytes_in(int pipe)
{
    int unread;
    return pipe >= 0 && ioctl(pipe, FIONREAD, &unread) == 0 ? (uint64_t)unread : 0;
}

static void judge(children *running, child *one)
{
    pq_error cause;
    if (child_succeeded(one, &cause)) {
        if (!one->answerable || !one->left_input)
            return;
        error_fill(&cause, PQ_SYSTEM, "%s exited before it had read its input", one->name);
    }
    runner_fail(running->env, "%s", cause.message);
    report_loss(running, one);
}

static void bury(children *running, child *one, int status)
{
    one->status = status;
    child_close_input(one);
    one->left_input = bytes_in(one->leftover) > one->unfinished;
    close_quietly(one->leftover);
    if (one->kill_at)
        kill(-one->pid, SIGKILL); /* what it started may have ignored SIGTERM */
    else if (!one->awaited)
        judge(running, one);
    one->pid = 0;
}

bool children_tend(children *running)
{
    struct signalfd_siginfo news;
    if (read(running->signal_fd, &news, sizeof news) > 0) {
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            for (child *one = next_living(running, NULL); one; one = next_living(running, one))
                if (one->pid == pid)
                    bury(running, one, status);
    }
    int64_t now = clock_steady();
    bool killing = false;
    for (child *one = next_living(running, NULL); one; one = next_living(running, one)) {
        if (one->kill_at && now >= one->kill_at)
            kill(-one->pid, SIGKILL);
        killing |= now < one->kill_at;
        if (now - one->used > OUTPUT_IDLE_MAX)
            child_close_input(one);
    }
    return killing;
}

child *children_find(children *running, uint64_t key)
{
    for (child *one = next_living(running, NULL); one; one = next_living(running, one))
        if (one->input >= 0 && one->key == key)
            return one;
    return NULL;
}

child *children_vacancy(children *running)
{
    for (unsigned i = 0; i < running->most; i++)
        if (!running->places[i].pid)
            return &running->places[i];
    return NULL;
}

child *children_oldest(children *running, bool piped)
{
    child *oldest = NULL;
    for (child *one = next_living(running, NULL); one; one = next_living(running, one))
        if (!one->kill_at && (one->input >= 0) == piped && (!oldest || one->used < oldest->used))
            oldest = one;
    return oldest;
}

unsigned children_count(const children *running)
{
    unsigned count = 0;
    for (unsigned i = 0; i < running->most; i++)
        count += running->places[i].pid != 0;
    return count;
}

void children_close_inputs(children *running)
{
    for (child *one = next_living(running, NULL); one; one = next_living(running, one))
        child_close_input(one);
}

/* Returns an errno, or 0. */
static int spawn(pid_t *pid, const launch *what, int input)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);

    posix_spawn_file_actions_t steps;
    posix_spawn_file_actions_init(&steps);
    posix_spawn_file_actions_addfchdir_np(&steps, what->directory);
    if (what->piped)
        posix_spawn_file_actions_adddup2(&steps, input, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&steps, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    char **environment = product_environment(what->info);
    int failure =
        posix_spawnp(pid, what->command[0], &steps, &attributes, what->command, environment);
    if (failure == ENOEXEC && strchr(what->command[0], '/')) {
        /* A script with no #! line, which LDM's execvp() hands to the shell. */
        size_t count = 0;
        while (what->command[count])
            count++;
        char **line = must_alloc(count + 2, sizeof *line);
        line[0] = "/bin/sh";
        memcpy(line + 1, what->command, count * sizeof *line);
        failure = posix_spawn(pid, line[0], &steps, &attributes, line, environment);
        free(line);
    }
    product_environment_free(environment);
    posix_spawn_file_actions_destroy(&steps);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

bool child_start(child *place, const launch *what)
{
    int ends[2] = {-1, -1};
    if (what->piped && pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t pid;
    mode_t own_mask = umask(0777);
    umask(own_mask | what->denied);
    int failure = spawn(&pid, what, ends[0]);
    umask(own_mask);
    free(place->name);
    *place = (child){.input = ends[1],
                     .leftover = -1,
                     .umask = own_mask | what->denied,
                     .used = clock_steady(),
                     .awaited = what->awaited};
    place->handed = gap_of_rule(what->entry->file, what->entry->line);
    if (what->piped) {
        close(ends[0]);
        fcntl(ends[1], F_SETFL, O_NONBLOCK);
    }
    if (failure) {
        child_close_input(place);
        errno = failure;
        return false;
    }
    char *command = show_command(what->command);
    place->pid = pid;
    place->name =
        must_format("%s:%u: %.200s (pid %d)", what->entry->file, what->entry->line, command, pid);
    free(command);
    return true;
}

/* The reading end outlasts the command, and shows what it never read. */
void child_close_input(child *one)
{
    if (one->input < 0)
        return;
    if (bytes_in(one->input)) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", one->input);
        one->leftover = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    close(one->input);
    one->input = -1;
}

void child_end(children *running, child *one)
{
    if (!one->pid)
        return;
    kill(-one->pid, SIGTERM); /* before it can take the end of its input for that of a product */
    kill(-one->pid, SIGCONT);
    one->kill_at = clock_steady() + KILL_AFTER;
    child_close_input(one);
    report_loss(running, one);
}
