#include "cli/standalone.h"

#include "base/alloc.h"
#include "base/gap.h"
#include "pq/gaplog.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

typedef struct standalone {
    const rules_job *job;
    rules_host host;
} standalone;

char *standalone_cursor(const rules_job *job, int64_t since, pq_error *error)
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

static worker_news check(void *context)
{
    const standalone *self = context;
    struct signalfd_siginfo news;
    if (read(self->host.signal_fd, &news, sizeof news) <= 0)
        return WORKER_GO_ON;
    return news.ssi_signo == SIGHUP ? WORKER_RELOAD : WORKER_STOP;
}

static void report_gap(void *context, const pq_gap *gap)
{
    const standalone *self = context;
    log_warn("gap: %s", gap_show(gap).text);
    if (self->job->cursor)
        pq_gap_log(self->job->queue, gap, self->job->cursor, NULL);
}

pq_status standalone_run(const rules_job *job, rule_table *table, board_row *figures,
                         pq_error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    standalone self = {.job = job};
    self.host = (rules_host){.row = figures,
                             .signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
                             .check = check,
                             .report_gap = report_gap,
                             .context = &self};
    pq_status status = rules_run(job, table, &self.host, error);
    close(self.host.signal_fd);
    log_flush();
    if (status == PQ_OK && job->once && self.host.stop_by)
        return error_set(error, PQ_INTERRUPTED, "stopped before the end of the queue");
    return status;
}
