#include "relay/rules/runner.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/events.h"
#include "pq/reader.h"
#include "product/segment.h"
#include "relay/rules/actions/actions.h"
#include "relay/rules/dispatch.h"
#include "relay/rules/spool.h"
#include "relay/worker/runs.h"

#include <poll.h>
#include <stdlib.h>

#define TICK (20 * MILLISECOND)
#define BACKLOG_EVERY (200 * MILLISECOND)
#define SPOOL_PAUSE SECOND
#define IDLE_SLEEP (10 * MINUTE)

typedef struct runner {
    const rules_job *job;
    runner_env *env;
    char *file;
    rule_table *table;
    action_context *shared;
    dispatcher dispatching;
    assembler *runs;
    pq_reader *reader;
    pq_events *waiter;
    bool armed;                /* the waiter, just before this look at the queue */
    pq_position safe, syncing; /* on disk; and on its way there, if `sync_running` */
    bool sync_running, blocked, ended;
    uint64_t lost_through; /* not yet told to the cursor; or 0 */
    int64_t next_tick, next_backlog;
} runner;

static void show_backlog(runner *run)
{
    int64_t now = clock_steady();
    pq_lag lag;
    if (now < run->next_backlog)
        return;
    run->next_backlog = now + BACKLOG_EVERY;
    if (pq_lag_after(run->job->queue, run->shared->steps.position.seq, &lag, NULL) == PQ_OK)
        run->env->row->backlog = lag.products;
}

static void while_waiting(void *context)
{
    runner *run = context;
    pq_reader_narrow(run->reader);
    show_backlog(run);
}

static pq_status move_cursor(runner *run, const pq_position *position, pq_error *error)
{
    rule_progress *steps = &run->shared->steps;
    run->safe = *position;
    if (!steps->cursor) {
        assembler_release(run->runs, position->seq);
        return PQ_OK;
    }
    if (run->lost_through)
        pq_cursor_lost(steps->cursor, run->lost_through);
    run->lost_through = 0;
    pq_status status = pq_cursor_move_behind(steps->cursor, position, error);
    return status == PQ_OK ? runs_release(run->runs, run->job->queue, position->seq, error)
                           : status;
}

static pq_status collect_sync(runner *run, bool wait, pq_error *error)
{
    pq_status status =
        run->sync_running ? file_sync_collect(run->shared->syncing, wait, error) : PQ_AGAIN;
    if (status == PQ_AGAIN)
        return PQ_OK;
    run->sync_running = false;
    if (status == PQ_OK)
        return move_cursor(run, &run->syncing, error);
    rule_progress_advance(&run->shared->steps,
                          run->safe); /* what came after it may be lost: do it again */
    return status;
}

static bool is_all_safe(const runner *run)
{
    return !run->sync_running && run->safe.seq == run->shared->steps.position.seq;
}

/* Moves the cursor past what has been synced, and starts syncing what has been done since. */
static pq_status checkpoint(runner *run, bool wait, pq_error *error)
{
    pq_status status = collect_sync(run, wait, error);
    if (status != PQ_OK || run->sync_running || is_all_safe(run))
        return status;
    run->syncing = run->shared->steps.position;
    run->sync_running = true;
    file_sync_start(run->shared->syncing);
    return collect_sync(run, wait, error);
}

static pq_status go_to_time(runner *run, int64_t since, pq_error *error)
{
    pq_status status = checkpoint(run, true, error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(run->reader, since, error);
    if (status != PQ_OK)
        return status;
    assembler_rewind(run->runs, run->safe.seq);
    rule_progress_advance(&run->shared->steps, pq_reader_position(run->reader));
    return move_cursor(run, &run->shared->steps.position, error);
}

/* Rules that have yet to reach that time stay where they are. */
static pq_status rewind_to(runner *run, int64_t since, pq_error *error)
{
    rule_progress *steps = &run->shared->steps;
    log_info("going back, to run the rules again");
    pq_status status = pq_reader_seek_time(run->reader, since, error);
    if (status == PQ_OK)
        status = pq_reader_position(run->reader).seq < steps->position.seq
                     ? go_to_time(run, since, error)
                     : pq_reader_seek(run->reader, &steps->position, error);
    if (status == PQ_OK)
        pq_cursor_went_back(steps->cursor);
    return status;
}

static void reload(runner *run)
{
    run->env->reload = false;
    rule_table *table = table_load(run->file, NULL, NULL, &(findings){0});
    if (!table) {
        log_error("%s has errors, so the old rules stay in force", run->file);
        row_set_error(run->env->row,
                      "%s has errors, so the old rules stay in force; see \"pqrelay check\"",
                      run->file);
        return;
    }
    table_free(run->table);
    run->table = table;
    if (!run->blocked)
        row_clear_error(run->env->row);
    log_info("reloaded %s: %zu rules", run->file, table_size(table));
}

/* The duties besides products, a few dozen times a second while there is anything to do. */
static pq_status tick(runner *run, pq_error *error)
{
    run->next_tick = clock_steady() + TICK;
    runner_listen(run->env);
    children_tend(run->shared->running);
    outputs_close_idle(run->shared->files);
    show_backlog(run);
    runs_tend(run->runs, run->env->row);
    return checkpoint(run, false, error);
}

static void set_blocked(runner *run, bool blocked)
{
    const char *cause = run->shared->trouble.message;
    if (blocked)
        row_set_error(run->env->row, "%s; the rules wait, and go on once that is mended", cause);
    if (blocked == run->blocked)
        return;
    run->blocked = blocked;
    row_set_state(run->env->row, blocked ? ROW_BLOCKED : ROW_UP);
    if (blocked) {
        log_error("%s; the rules wait, and go on once that is mended", cause);
    } else {
        row_clear_error(run->env->row);
        log_info("the rules go on");
    }
}

/* Lets go of the product meanwhile, so that inserts do not wait for this disk too. */
static pq_status wait_out_fault(runner *run, pq_error *error)
{
    set_blocked(run, true);
    pq_status status = pq_reader_seek(run->reader, &run->shared->steps.position, error);
    pq_reader_rest(run->reader);
    int64_t deadline = clock_steady() + run->dispatching.pause;
    for (int64_t left;
         !run->env->stop_by && !run->env->reload && (left = deadline - clock_steady()) > 0;)
        context_sleep(run->shared, -1, 0, left);
    context_enter(run->shared, NULL);
    return status;
}

/* A file that no rule matches is not spooled. */
static outcome take_segment(runner *run, const pq_product *segment)
{
    pq_product file = {.info = pq_segment_file(&segment->info)};
    if (!table_match(run->table, &file.info, &(rule *const *){NULL}))
        return OUTCOME_DONE;
    pq_status status = spool_take(run->runs, segment, &file, &run->shared->trouble);
    if (status == PQ_AGAIN)
        return OUTCOME_DONE;
    if (status != PQ_OK) {
        run->dispatching.pause = SPOOL_PAUSE;
        return status == PQ_INTERRUPTED ? OUTCOME_STOPPED : OUTCOME_BLOCKED;
    }
    run->shared->bytes.is_spooled = true;
    outcome result = dispatch_take(&run->dispatching, run->table, &file);
    run->shared->bytes.is_spooled = false;
    spool_unmap(&file);
    return result;
}

static pq_status take_product(runner *run, const pq_product *product, pq_error *error)
{
    const rules_job *job = run->job;
    rule_progress *steps = &run->shared->steps;
    run->ended = job->until && product->inserted > job->until;
    if (run->ended)
        return PQ_OK;
    steps->position = pq_reader_position_before(run->reader);
    bool wanted = !job->created_since || product->info.created >= job->created_since;
    outcome result = OUTCOME_DONE;
    assembler_pass(run->runs, product);
    if (wanted)
        result = pq_segment_of(&product->info, NULL)
                     ? take_segment(run, product)
                     : dispatch_take(&run->dispatching, run->table, product);
    if (result == OUTCOME_BLOCKED)
        return wait_out_fault(run, error);
    if (result == OUTCOME_STOPPED)
        return PQ_OK;
    if (result == OUTCOME_FAILED)
        run->lost_through = product->seq;
    rule_progress_advance(steps, pq_reader_position(run->reader));
    if (product_is_counted(&product->info)) {
        run->env->row->products++;
        run->env->row->bytes += pq_segment_file(&product->info).size;
    }
    set_blocked(run, false);
    return PQ_OK;
}

static void rest(runner *run)
{
    set_blocked(run, false);
    run->env->row->backlog = 0;
    run->ended = run->job->once || (run->job->until && clock_wall() > run->job->until);
    if (run->ended)
        return;
    bool busy = children_tend(run->shared->running) || !is_all_safe(run);
    bool has_runs = runs_tend(run->runs, run->env->row) >= 0;
    int64_t time = busy ? TICK : run->job->until || has_runs ? SECOND : IDLE_SLEEP;
    context_sleep(run->shared, pq_events_fd(run->waiter), POLLIN, time);
}

static pq_status step(runner *run, pq_error *error)
{
    rule_progress *steps = &run->shared->steps;
    bool armed = run->armed;
    run->armed = false;
    int64_t since;
    if (steps->cursor && pq_cursor_take_rewind(steps->cursor, &since))
        return rewind_to(run, since, error);
    pq_product product;
    pq_gap gap;
    pq_status status = pq_read(run->reader, &product, &gap, error);
    if (status == PQ_OK)
        return take_product(run, &product, error);
    if (status != PQ_GAP && status != PQ_AGAIN && status != PQ_END)
        return status;
    if (status == PQ_GAP) {
        run->env->report_gap(run->env->context, &gap);
        run->lost_through = pq_reader_position(run->reader).seq;
    }
    rule_progress_advance(steps, pq_reader_position(run->reader));
    if (status == PQ_END && armed) {
        rest(run);
    } else if (status == PQ_END) {
        pq_events_arm(run->waiter);
        run->armed = true;
    }
    return PQ_OK;
}

/* A killed process wrote files that it never synced: those of the products since the last sync,
 * and of the one in hand. The rules tell which they are. */
static pq_status sync_leftovers(runner *run, pq_error *error)
{
    uint64_t done = run->shared->steps.position.seq;
    pq_status status = pq_reader_seek(run->reader, &run->safe, error);
    while (status == PQ_OK && pq_reader_position(run->reader).seq <= done) {
        pq_product product;
        status = pq_read(run->reader, &product, NULL, error);
        if (status == PQ_OK) {
            product.info = pq_segment_file(&product.info);
            dispatch_sync(&run->dispatching, run->table, &product);
        } else if (status == PQ_GAP || status == PQ_AGAIN) {
            status = PQ_OK;
        }
    }
    return status == PQ_END ? PQ_OK : status;
}

static pq_status take_position(runner *run, pq_error *error)
{
    const rules_job *job = run->job;
    rule_progress *steps = &run->shared->steps;
    if (job->cursor) {
        pq_status status =
            pq_cursor_open(job->queue, PQ_CURSOR_FILING, job->cursor, &steps->cursor, error);
        if (status != PQ_OK)
            return status;
        rule_progress_load(steps);
        run->safe = pq_cursor_position(steps->cursor);
        if ((status = runs_release(run->runs, job->queue, run->safe.seq, error)) != PQ_OK)
            return status;
        if ((!is_all_safe(run) || steps->action) && (status = sync_leftovers(run, error)) != PQ_OK)
            return status;
    }
    return job->since == FROM_CURSOR ? pq_reader_seek(run->reader, &steps->position, error)
                                     : go_to_time(run, job->since, error);
}

static pq_status work(runner *run, pq_error *error)
{
    pq_status status = take_position(run, error);
    if (status != PQ_OK)
        return status;
    row_set_state(run->env->row, ROW_UP);
    dispatch_begin(&run->dispatching, run->table);
    while (status == PQ_OK && !run->ended && !run->env->stop_by) {
        if (run->env->reload)
            reload(run);
        status = step(run, error);
        if (status == PQ_OK && clock_steady() >= run->next_tick)
            status = tick(run, error);
    }
    pq_reader_rest(run->reader);
    if (status == PQ_OK)
        status = checkpoint(run, true, error);
    if (status == PQ_OK && run->job->cursor)
        status = pq_sync(run->job->queue, error);
    if (status != PQ_OK)
        return status;
    uint64_t failed = run->env->failed_actions;
    act_finish(run->shared);
    if (run->job->cursor && pq_cursor_holds(run->shared->steps.cursor, UINT64_MAX))
        children_abandon(run->shared->running);
    bool new_gaps = run->job->cursor && run->env->failed_actions != failed;
    return new_gaps ? pq_sync(run->job->queue, error) : PQ_OK;
}

pq_status rules_run(const rules_job *job, rule_table *table, runner_env *env, pq_error *error)
{
    runner run = {.job = job, .env = env, .table = table, .file = must_copy(job->settings.file)};
    pq_status status = context_open(&job->settings, env, &run.shared, error);
    unsigned flags = PQ_READ_SEGMENTS | PQ_READ_YIELDING | (job->cursor ? 0 : PQ_READ_PACING);
    if (status == PQ_OK)
        status = pq_reader_new(job->queue, job->selection, flags, &run.reader, error);
    if (status == PQ_OK)
        status = pq_events_open(job->queue, PQ_EVENT_PRODUCTS, &run.waiter, error);
    if (status == PQ_OK) {
        run.shared->unattended = !job->once;
        run.shared->waiting = while_waiting;
        run.shared->context = &run;
        run.dispatching.shared = run.shared;
        run.runs = spool_open(job, env);
        status = work(&run, error);
        assembler_free(run.runs);
        pq_events_close(run.waiter);
    }
    pq_reader_close(run.reader);
    if (run.shared && run.shared->steps.cursor)
        pq_cursor_close(run.shared->steps.cursor);
    if (run.shared)
        context_close(run.shared);
    dispatch_free(&run.dispatching);
    table_free(run.table);
    free(run.file);
    return status;
}
