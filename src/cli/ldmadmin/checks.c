/* The verbs that say whether all is well, with LDM's exit codes. */
#include "base/clock.h"
#include "cli/common/queue_options.h"
#include "cli/ldmadmin/admin.h"
#include "pq/inspect.h"
#include "relay/rules/check.h"

#include <inttypes.h>
#include <sys/timex.h>

enum { QUEUE_TOO_SMALL = 2, QUEUE_UNREADABLE = 3 };

bool admin_queue_stats(const admin *self, pq_stats *stats)
{
    pq *queue = NULL;
    pq_error error;
    pq_status status = cli_open_path(self->queue, true, &queue, &error);
    if (status == PQ_OK)
        status = pq_stat(queue, stats, &error);
    pq_close(queue);
    if (status != PQ_OK)
        cli_fail(&error);
    return status == PQ_OK;
}

/* The kernel knows what the host's time service has found, so no time server is asked. */
int admin_checktime(const admin *self)
{
    struct timex clock = {0};
    if (adjtimex(&clock) >= 0 && !(clock.status & STA_UNSYNC) &&
        clock.maxerror <= (int64_t)self->home->clock_limit * SECOND)
        return 0;
    return admin_fail("no time service says that the clock is right within %" PRIu64 " s, and LDM "
                      "peers go by it: run one, or set /check-time/enabled to 0 in %s",
                      self->home->clock_limit, self->home->registry_file);
}

int admin_checkinsertion(const admin *self)
{
    pq_stats stats;
    if (!admin_queue_stats(self, &stats))
        return LDM_FAILED;
    int64_t age = (clock_wall() - (stats.newest_time ? stats.newest_time : stats.created)) / SECOND;
    if (age <= (int64_t)self->home->insertion_interval)
        return 0;
    return admin_fail("no product has come for %" PRId64 " s, and /insertion-check-interval is "
                      "%" PRIu64 "; \"ldmadmin status\" says why",
                      age, self->home->insertion_interval);
}

int admin_vetqueuesize(const admin *self)
{
    pq_stats stats;
    if (!admin_find_server(self).pid)
        return admin_fail("the relay is not running");
    if (!admin_queue_stats(self, &stats))
        return QUEUE_UNREADABLE;
    int64_t wanted = (int64_t)self->home->max_latency * SECOND, now = clock_wall();
    /* A queue that has just been filled with a backlog says nothing of the usual flow. */
    if (!stats.has_evicted || now - stats.created < wanted || now - stats.oldest_time >= wanted)
        return 0;
    log_error("the queue keeps products for %" PRId64 " s, and /server/max-latency is %" PRIu64
              ": stop the relay, and give %s more %s with \"pqrelay resize\"",
              (now - stats.oldest_time) / SECOND, self->home->max_latency, self->queue,
              stats.slots_limit ? "slots" : "room");
    return QUEUE_TOO_SMALL;
}

int admin_check(const admin *self)
{
    enum { NOT_RUNNING = 2, CLOCK_WRONG, NO_INSERTION, QUEUE_UNFIT };
    if (!admin_find_server(self).pid) {
        log_error("the relay is not running");
        return NOT_RUNNING;
    }
    if (self->home->check_time && admin_checktime(self))
        return CLOCK_WRONG;
    if (admin_checkinsertion(self))
        return NO_INSERTION;
    return admin_vetqueuesize(self) ? QUEUE_UNFIT : 0;
}

static bool check_rules(const char *path, bool ldm_words)
{
    findings found = {.quiet = true};
    rules_check(path, ldm_words, &found);
    printf("%s: %s\n", path, found.errors ? "has problems:" : "syntactically correct");
    if (found.errors || found.warnings)
        rules_check(path, ldm_words, &(findings){0});
    return !found.errors;
}

int admin_pqactcheck(const admin *self)
{
    if (self->args.flags['p'])
        return !check_rules(self->args.flags['p'], self->home->ldm_words);
    findings found = {0};
    config *settings = config_read(self->config, &found);
    bool correct = !found.errors;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        if (line->kind == CONFIG_RULES)
            correct &= check_rules(line->rules.file, line->rules.ldm_words);
    config_free(settings);
    return !correct;
}
