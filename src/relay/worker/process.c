#include "relay/worker/process.h"

#include "pq/gap_log.h"
#include "product/gap.h"
#include "relay/common/log.h"
#include "relay/s3/credentials.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct process {
    worker public; /* first, so that a worker is its process */
    const process_plan *plan;
    config *reloaded, *previous;
} process;

/* What the signal handler shares with worker_check(). */
static struct {
    atomic_bool stop, reload;
    int fd;
} asked;

static void note_signal(int number)
{
    int saved = errno;
    eventfd_write(asked.fd, 1);
    *(number == SIGHUP ? &asked.reload : &asked.stop) = true;
    errno = saved;
}

static const config_line *same_line(const config *settings, const config_line *line)
{
    for (size_t i = 0; line && i < settings->line_count; i++)
        if (strcmp(settings->lines[i].text, line->text) == 0)
            return &settings->lines[i];
    return NULL;
}

/* False if the accepted configuration cannot be had from the files. A new process inherits it. */
static bool reload(process *own)
{
    worker *self = &own->public;
    if (config_fingerprint(self->config) == *own->plan->accepted)
        return true;
    config *fresh = config_load(self->config->path, &(findings){.quiet = true});
    const config_line *line = fresh ? same_line(fresh, self->line) : NULL;
    if (!fresh || config_fingerprint(fresh) != *own->plan->accepted || (self->line && !line)) {
        config_free(fresh);
        return false;
    }
    config_free(own->previous);
    own->previous = own->reloaded;
    self->config = own->reloaded = fresh;
    self->line = line;
    credentials_hide(fresh);
    return true;
}

worker_request worker_check(worker *self)
{
    if (asked.stop)
        return WORKER_STOP;
    if (!asked.reload)
        return WORKER_GO_ON;
    eventfd_read(asked.fd, &(eventfd_t){0});
    asked.reload = false;
    if (!asked.stop && reload((process *)self))
        return WORKER_RELOAD;
    note_signal(SIGTERM);
    return WORKER_STOP;
}

void worker_ready(worker *self)
{
    (void)self;
    kill(getppid(), PROCESS_READY_SIGNAL);
}

void worker_report_gap(worker *self, const pq_gap *gap)
{
    log_warn("gap: %s", gap_show(gap).text);
    self->row->gaps++;
    self->row->lost += gap->count;
    pq_error error;
    if (pq_gap_log(self->queue, gap, ((process *)self)->plan->label, &error) != PQ_OK)
        log_warn("cannot note the gap: %s", error.message);
}

static int report_wait(void *context, const char *message)
{
    (void)context;
    log_warn("%s", message);
    return asked.stop;
}

/* Without SA_RESTART, so that a signal ends a wait. */
static pq_status catch_signals(worker *self, pq_error *error)
{
    self->signal_fd = asked.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (asked.fd < 0)
        return error_system(error, "cannot make an event descriptor");
    struct sigaction action = {.sa_handler = note_signal};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    sigemptyset(&action.sa_mask);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
    return PQ_OK;
}

static int live(const process_plan *plan)
{
    process own = {{plan->config, plan->line, .counters = plan->counters, .row = plan->row},
                   .plan = plan};
    worker *self = &own.public;
    char name[16];
    snprintf(name, sizeof name, "pqrelay-%s", plan->kind->name);
    prctl(PR_SET_NAME, name);
    log_as_daemon(plan->label);
    credentials_hide(plan->config);
    self->row->pid = getpid();
    self->row->protocol = plan->kind->protocol;
    row_set_state(self->row, ROW_UP);

    pq_error error;
    pq_options options = {.no_wait = plan->kind->no_wait, .notice = report_wait};
    pq_status status = catch_signals(self, &error);
    if (status == PQ_OK && !plan->kind->no_queue)
        status = pq_open(plan->config->queue, &options, &self->queue, &error);
    if (status == PQ_OK)
        status = plan->kind->run(self, &error);
    bool failed =
        status != PQ_OK && !(asked.stop && (status == PQ_BUSY || status == PQ_INTERRUPTED));
    if (failed) {
        log_error("%s", error.message);
        row_set_error(self->row, "%s", error.message);
    }
    pq_close(self->queue);
    config_free(own.reloaded);
    config_free(own.previous);
    log_flush();
    return failed;
}

pid_t process_start(const process_plan *plan)
{
    pid_t supervisor = getpid(), pid = fork();
    if (pid != 0)
        return pid;
    close(plan->claim);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) {
        row_set_error(plan->row, "cannot tie it to the supervisor's life: %s", strerror(errno));
        exit(EXIT_FAILURE);
    }
    exit(getppid() == supervisor ? live(plan) : EXIT_FAILURE);
}

outcome_text process_outcome(int status)
{
    outcome_text out;
    if (WIFSIGNALED(status))
        snprintf(out.text, sizeof out.text, "was ended by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(out.text, sizeof out.text, "exited with status %d", WEXITSTATUS(status));
    return out;
}
