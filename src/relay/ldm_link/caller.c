#include "relay/ldm_link/caller.h"

/* Each call costs an LDM a process, and each refusal a line in its log. */
#define REFUSED_PAUSE_MAX (30 * SECOND)

pq_status ldm_caller_open(ldm_caller *self, worker *host, bool (*stopped)(void *context),
                          pq_error *error)
{
    const config_line *line = host->line;
    bool sends = line->kind == CONFIG_SEND;
    *self = (ldm_caller){.worker = host,
                         .line = line,
                         .peer = {.where = line->link.peer,
                                  .rate = line->link.rate,
                                  .timeout = line->link.timeout,
                                  .stopped = stopped,
                                  .context = self}};
    /* A SEND also has its hold to tend, so it is asked often whether it has been stopped. */
    self->dial = dial_start(&self->peer, sends ? -1 : host->signal_fd);
    self->report.row = counters_claim(host->counters, sends ? ROW_LINK_OUT : ROW_LINK_IN,
                                      line->link.name, endpoint_show(&line->link.peer).text, true);
    pq_status status = queue_events_open(&self->events, host->queue, error);
    if (status == PQ_OK)
        status = selector_add(&self->selection, line->feeds, line->pattern, NULL, 0, error);
    if (status != PQ_OK)
        return status;
    return pq_cursor_open(host->queue, config_cursor_kind(line), line->cursor, &self->cursor,
                          error);
}

pq_status ldm_caller_close(ldm_caller *self, pq_status status)
{
    pq_cursor_close(self->cursor);
    selector_free(self->selection);
    queue_events_close(&self->events);
    return status == PQ_INTERRUPTED ? PQ_OK : status;
}

pq_status ldm_caller_ride_out(ldm_caller *self, pq_status status, pq_error *error)
{
    link_counters_down(&self->report);
    if (status != PQ_END && status != PQ_NOT_FOUND && status != PQ_INVALID)
        return status;
    link_counters_fail(&self->report, error);
    self->dial.pause_max = status == PQ_INVALID ? REFUSED_PAUSE_MAX : 0;
    return dial_back_off(&self->dial, error);
}
