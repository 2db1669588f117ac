#include "relay/probe/worker.h"

#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/probe/trials.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"

#include <poll.h>
#include <stdlib.h>

#define FIRST_RETRY (2 * SECOND)

/* A probe competes with the data, so it takes no more than this part of the time. */
enum { DUTY = 10 };

static bool stopped(void *self)
{
    return worker_check(self) == WORKER_STOP;
}

static void rest(worker *self, int64_t until)
{
    struct pollfd news = {.fd = self->signal_fd, .events = POLLIN};
    for (int64_t left; !stopped(self) && (left = until - clock_steady()) > 0;)
        poll(&news, 1, (int)(MIN(left, HOUR) / MILLISECOND) + 1);
}

static void publish(worker *self, json_t *result)
{
    const char *verdict = field_text(result, "verdict");
    if (field_flag(result, "ok")) {
        log_info("%s", verdict);
        row_clear_error(self->row);
    } else {
        log_warn("%s", verdict);
        row_set_error(self->row, "%s", verdict);
        self->row->failures++;
    }
    char *text = json_to_text(json_incref(result));
    if (!counters_set_note(self->counters, self->row, text))
        row_set_error(self->row, "only %d PROBE lines can show their results", COUNTERS_NOTES);
    free(text);
}

static pq_status probe_once(worker *self)
{
    const config_probe *line = &self->line->probe;
    char name[PQ_ORIGIN_MAX + 1];
    snprintf(name, sizeof name, "%s", self->config->name); /* a reload may come meanwhile */
    probe_plan plan = {
        .peer = {.where = line->peer,
                 .key = line->key,
                 .secret = self->config->secret,
                 .name = name,
                 .stopped = stopped,
                 .context = self},
        .time = MAX(MIN(line->every / DUTY, PROBE_TIME), PROBE_TIME_MIN),
    };
    json_t *result;
    pq_error error;
    pq_status status = probe_path(&plan, &result, &error);
    if (status != PQ_INTERRUPTED)
        publish(self, result);
    json_decref(result);
    return status;
}

pq_status probe_run(worker *self, pq_error *error)
{
    (void)error;
    int64_t retry = FIRST_RETRY;
    while (!stopped(self)) {
        int64_t every = self->line->probe.every;
        bool ran = probe_once(self) == PQ_OK;
        rest(self, clock_steady() + (ran ? every : MIN(retry, every)));
        retry = ran ? FIRST_RETRY : MIN(2 * retry, every);
    }
    return PQ_OK;
}
