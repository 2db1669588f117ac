#include "relay/supervisor/kinds.h"

#include "base/bytes.h"
#include "relay/audit/schedule.h"
#include "relay/exec/worker.h"
#include "relay/http/worker.h"
#include "relay/ldm_link/workers.h"
#include "relay/link/narrowing.h"
#include "relay/mirror/worker.h"
#include "relay/ngas_link/workers.h"
#include "relay/probe/worker.h"
#include "relay/rules/worker.h"
#include "relay/store/worker.h"
#include "relay/usw_link/workers.h"
#include "relay/watch/worker.h"

static pq_status run_store(worker *self, pq_error *error)
{
    audit_schedule *audits;
    pq_status status = audit_schedule_start(self->config, self->line, &audits, error);
    if (status == PQ_OK)
        status = store_run(self, error);
    audit_schedule_stop(audits);
    return status;
}

static pq_status run_filing(worker *self, pq_error *error)
{
    pq_status status = narrowing_settle_line(self->queue, self->line, error);
    if (status != PQ_OK)
        return status;
    return self->line->kind == CONFIG_STORE ? run_store(self, error) : rules_worker(self, error);
}

/* A held one settles as it runs, where it can tell its peer of the gap. */
static pq_status run_send(worker *self, pq_error *error)
{
    pq_status status =
        self->line->hold.held ? PQ_OK : narrowing_settle_line(self->queue, self->line, error);
    return status == PQ_OK ? send_run(self, error) : status;
}

/* Its peer cannot be told of a gap, so it settles first. */
static pq_status run_foreign_send(worker *self, pq_error *error)
{
    pq_status status = narrowing_settle_line(self->queue, self->line, error);
    if (status != PQ_OK)
        return status;
    return (self->line->protocol == PROTOCOL_LDM ? ldm_send_run : ngas_send_run)(self, error);
}

static const worker_kind kinds[] = {
    {"serve", CONFIG_LISTEN, .run = serve_run, PROTOCOL_USW, .start = START_REQUIRED},
    {"serve-ldm", CONFIG_LISTEN, .run = ldm_serve_run, PROTOCOL_LDM, .start = START_REQUIRED},
    {"request", CONFIG_REQUEST, .run = request_run, PROTOCOL_USW},
    {"request", CONFIG_REQUEST, .run = ldm_request_run, PROTOCOL_LDM},
    {"send", CONFIG_SEND, .run = run_send, PROTOCOL_USW},
    {"send", CONFIG_SEND, .run = run_foreign_send, PROTOCOL_LDM},
    {"serve-ngas", CONFIG_LISTEN, .run = ngas_serve_run, PROTOCOL_NGAS, .start = START_REQUIRED},
    {"send", CONFIG_SEND, .run = run_foreign_send, PROTOCOL_NGAS},
    {"watch", CONFIG_WATCH, .run = watch_run, .start = START_AWAITED, .no_wait = true},
    {"store", CONFIG_STORE, .run = run_filing},
    {"rules", CONFIG_RULES, .run = run_filing},
    {"exec", CONFIG_EXEC, .run = exec_run, .no_queue = true},
    {"http", CONFIG_HTTP, .run = http_run, .start = START_REQUIRED},
    {"probe", CONFIG_PROBE, .run = probe_run, .no_queue = true},
    {"mirror", CONFIG_MIRROR, .run = mirror_worker},
};

const worker_kind *worker_kind_of(const config_line *line)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].directive == line->kind && kinds[i].protocol == line->protocol)
            return &kinds[i];
    return NULL;
}
