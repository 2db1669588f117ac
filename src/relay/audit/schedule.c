#include "relay/audit/schedule.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/thread.h"
#include "relay/audit/audit.h"
#include "relay/common/log.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { LOOKS = 10 }; /* for files that are due, in each period */

struct audit_schedule {
    audit_job job;
    pthread_t thread;
    atomic_bool stopping;
    sem_t wake;
};

static bool goes_on(void *context, uint64_t bytes, uint64_t files)
{
    (void)bytes, (void)files;
    return !((audit_schedule *)context)->stopping;
}

static void log_file(void *context, const char *what, const char *path)
{
    const audit_schedule *schedule = context;
    log_warn("audit: %s/%s is %s", schedule->job.line->store.directory, path, what);
}

static void *keep_auditing(void *argument)
{
    audit_schedule *schedule = argument;
    int64_t period = schedule->job.line->store.audit;
    schedule->job.spare = period - period / LOOKS;
    while (!schedule->stopping) {
        pq_error error;
        pq_status status = audit_archive(&schedule->job, &(audit_counts){0}, &error);
        if (status != PQ_OK && status != PQ_INTERRUPTED)
            log_warn("audit: %s", error.message);
        int64_t next = clock_steady() + MAX(period / LOOKS, 100 * MILLISECOND);
        sem_clockwait(&schedule->wake, CLOCK_MONOTONIC,
                      &(struct timespec){next / SECOND, next % SECOND * 1000});
    }
    return NULL;
}

pq_status audit_schedule_start(const config *settings, const config_line *line,
                               audit_schedule **started, pq_error *error)
{
    *started = NULL;
    if (!line->store.audit)
        return PQ_OK;
    audit_schedule *schedule = must_alloc(1, sizeof *schedule);
    schedule->job = (audit_job){.settings = settings,
                                .line = line,
                                .background = true,
                                .progress = goes_on,
                                .found = log_file,
                                .context = schedule};
    sem_init(&schedule->wake, 0, 0);
    pq_status status = thread_start(&schedule->thread, keep_auditing, schedule, error);
    if (status == PQ_OK)
        *started = schedule;
    else
        free(schedule);
    return status;
}

void audit_schedule_stop(audit_schedule *schedule)
{
    if (!schedule)
        return;
    schedule->stopping = true;
    sem_post(&schedule->wake);
    pthread_join(schedule->thread, NULL);
    sem_destroy(&schedule->wake);
    free(schedule);
}
