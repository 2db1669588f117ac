#include "relay/exec/worker.h"

#include "relay/config/ldm/home.h"
#include "relay/worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void end_group(int number)
{
    (void)number;
    kill(0, SIGKILL);
}

static void wake(int number)
{
    (void)number;
}

static pq_status spawn(const config_exec *command, pid_t *child, pq_error *error)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = posix_spawn_file_actions_addchdir_np(&actions, command->directory);
    if (!cause)
        cause = posix_spawnp(child, command->ours ? "/proc/self/exe" : command->words[0], &actions,
                             &attributes, command->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause ? error_system(error, "cannot run %s", command->words[0]) : PQ_OK;
}

/* LDM starts a command once, so a home's may be one that does a job, or leaves a daemon behind. */
static pq_status await_stop(worker *self)
{
    while (worker_check(self) != WORKER_STOP)
        poll(&(struct pollfd){self->signal_fd, POLLIN, 0}, 1, -1);
    kill(0, SIGTERM);
    return PQ_OK;
}

pq_status exec_run(worker *self, pq_error *error)
{
    if (setpgid(0, 0) != 0)
        return error_system(error, "cannot make a process group");
    sigaction(SIGQUIT, &(struct sigaction){.sa_handler = end_group}, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGQUIT) != 0)
        return error_system(error, "cannot tie the command to the relay's life");

    sigset_t child_ended, usual;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, &usual);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake}, NULL);

    if (setenv("PQRELAY_QUEUE", self->config->queue, 1) != 0 ||
        setenv("PQRELAY_CONFIG", self->config->path, 1) != 0 ||
        (self->config->home && setenv("LDMHOME", self->config->home->folder, 1) != 0))
        return error_system(error, "cannot set the command's environment");
    pid_t child;
    pq_status status = spawn(&self->line->exec, &child, error);
    if (status != PQ_OK)
        return status;

    int outcome;
    bool stopping = false;
    for (pid_t ended; (ended = waitpid(child, &outcome, WNOHANG)) != child;) {
        if (ended < 0)
            return error_system(error, "cannot wait for %s", self->line->exec.words[0]);
        ppoll(&(struct pollfd){self->signal_fd, POLLIN, 0}, !stopping, NULL, &usual);
        if (!stopping && worker_check(self) == WORKER_STOP) {
            stopping = true;
            kill(0, SIGTERM);
        }
    }
    if (self->config->home && outcome == 0)
        return await_stop(self);
    if (worker_check(self) == WORKER_STOP)
        return PQ_OK;
    return error_set(error, PQ_SYSTEM, "%s %s", self->line->exec.words[0],
                     process_outcome(outcome).text);
}
