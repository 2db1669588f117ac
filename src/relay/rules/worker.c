#include "relay/rules/worker.h"

#include "relay/rules/runner.h"

static worker_request check(void *context)
{
    return worker_check(context);
}

static void report_gap(void *context, const pq_gap *gap)
{
    worker_report_gap(context, gap);
}

pq_status rules_worker(worker *self, pq_error *error)
{
    const config_line *line = self->line;
    selector *selection = NULL;
    pq_status status = selector_add(&selection, line->feeds, line->pattern, NULL, 0, error);
    if (status != PQ_OK)
        return status;
    runner_env env = {.row = self->row,
                      .signal_fd = self->signal_fd,
                      .check = check,
                      .report_gap = report_gap,
                      .context = self};
    rules_job job = {.settings = line->rules,
                     .queue = self->queue,
                     .selection = selection,
                     .cursor = line->cursor,
                     .since = FROM_CURSOR};
    rule_table *table = table_load(line->rules.file, NULL, NULL, &(findings){0});
    if (table)
        status = rules_run(&job, table, &env, error);
    else
        status = error_set(error, PQ_INVALID, "%s has errors; \"pqrelay check\" lists them",
                           line->rules.file);
    selector_free(selection);
    return status;
}
