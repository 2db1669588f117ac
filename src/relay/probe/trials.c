#include "relay/probe/trials.h"

#include "base/units.h"
#include "relay/probe/verdict.h"
#include "relay/status/json.h"
#include "relay/status/report.h"

/* A probe should not keep its user waiting as long as a link would. */
#define SILENCE (10 * SECOND)

/* For a trial to connect, and at its end for what is in flight to arrive. */
#define OVERTIME (30 * SECOND)

enum { TRIALS_MAX = 4 };

typedef struct timer {
    const client_target *caller;
    int64_t deadline;
} timer;

static bool is_over(void *context)
{
    const timer *limit = context;
    return clock_steady() > limit->deadline ||
           (limit->caller->stopped && limit->caller->stopped(limit->caller->context));
}

/* The relay ends a trial, but need not be trusted to. */
static pq_status try_path(const client_target *peer, int64_t time, link_probe_result *trial,
                          pq_error *error)
{
    timer limit = {peer, clock_steady() + time + OVERTIME};
    client_target timed = *peer;
    timed.stopped = is_over;
    timed.context = &limit;
    pq_status status = link_probe(&timed, time, trial, error);
    if (status == PQ_INTERRUPTED && clock_steady() > limit.deadline)
        return error_set(error, PQ_NOT_FOUND,
                         "%s: a trial overran by %s; the path is too slow to probe",
                         endpoint_show(&peer->where).text, show_duration(OVERTIME).text);
    return status;
}

static pq_status measure(const probe_plan *plan, json_t *result, pq_error *error)
{
    client_target peer = plan->peer;
    peer.timeout = peer.timeout ? peer.timeout : SILENCE;
    const unsigned streams[TRIALS_MAX] = {1, peer.streams ? peer.streams : 4, 16};
    size_t count = peer.streams ? TRIALS_MAX - 1 : TRIALS_MAX;
    link_probe_result trials[TRIALS_MAX] = {0};
    for (size_t i = 0; i < count; i++) {
        bool paced = i == count - 1;
        peer.streams = paced ? 1 : streams[i];
        peer.rate.otherwise = paced ? verdict_pace(trials, i) : 0;
        if (plan->starting)
            plan->starting(&peer);
        pq_status status = try_path(&peer, plan->time / (int64_t)count, &trials[i], error);
        if (status != PQ_OK)
            return status;
    }
    json_object_update_new(result, verdict_of(trials, count));
    return PQ_OK;
}

pq_status probe_path(const probe_plan *plan, json_t **result, pq_error *error)
{
    *result = json_pack("{si so so sb}", "format", REPORT_FORMAT, "peer",
                        json_of_text(endpoint_show(&plan->peer.where).text), "time",
                        json_of_time(clock_wall()), "ok", true);
    pq_status status = measure(plan, *result, error);
    if (status != PQ_OK)
        json_object_update_new(*result, json_pack("{sb so s[]}", "ok", false, "verdict",
                                                  json_of_text(error->message), "remedy"));
    return status;
}
