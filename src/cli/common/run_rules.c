#include "cli/common/run_rules.h"

#include "base/alloc.h"
#include "base/units.h"
#include "pq/gap_log.h"
#include "product/gap.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The caller frees the name. NULL on failure. */
static char *declare_cursor(const rules_job *job, int64_t since, pq_error *error)
{
    char *path = realpath(job->settings.file, NULL);
    char *name = must_format("act %s%s%s", path ? path : job->settings.file,
                             job->selection ? " " : "", selector_text(job->selection));
    free(path);
    if (pq_cursor_declare(job->queue, PQ_CURSOR_FILING, name, &(pq_hold){0}, since, error) == PQ_OK)
        return name;
    free(name);
    return NULL;
}

static worker_request check(void *context)
{
    const standalone *self = context;
    struct signalfd_siginfo news;
    if (read(self->env.signal_fd, &news, sizeof news) <= 0)
        return WORKER_GO_ON;
    return news.ssi_signo == SIGHUP ? WORKER_RELOAD : WORKER_STOP;
}

static void report_gap(void *context, const pq_gap *gap)
{
    standalone *self = context;
    log_warn("gap: %s", gap_show(gap).text);
    self->missed |= gap_is_missed(gap);
    pq_error error;
    if (self->job.cursor && pq_gap_log(self->job.queue, gap, self->job.cursor, &error) != PQ_OK)
        log_warn("cannot note the gap: %s", error.message);
}

static int catch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static pq_status check_complete(const standalone *self, pq_error *error)
{
    if (self->env.stop_by)
        return error_set(error, PQ_INTERRUPTED, "stopped before the end");
    if (self->env.failed_actions)
        return error_set(error, PQ_SYSTEM, "%s of the actions failed",
                         show_count(self->env.failed_actions).text);
    return self->missed ? error_set(error, PQ_GAP, "some products were lost before their turn")
                        : PQ_OK;
}

pq_status standalone_run(standalone *self, rule_table *table, pq_error *error)
{
    char *cursor = NULL;
    if (self->keep_position && !(cursor = declare_cursor(&self->job, self->first_start, error))) {
        table_free(table);
        return error->status;
    }
    self->job.cursor = cursor;
    self->env = (runner_env){.row = &self->figures,
                             .signal_fd = catch_signals(),
                             .check = check,
                             .report_gap = report_gap,
                             .context = self};
    if (self->greeting)
        log_info("%s", self->greeting);
    if (self->env.signal_fd < 0) {
        error_fill_system(error, "cannot watch for signals");
        table_free(table);
        free(cursor);
        return PQ_SYSTEM;
    }
    pq_status status = rules_run(&self->job, table, &self->env, error);
    close(self->env.signal_fd);
    free(cursor);
    log_flush();
    bool has_end = self->job.once || self->job.until;
    return status == PQ_OK && has_end ? check_complete(self, error) : status;
}
