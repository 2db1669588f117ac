#include "relay/rules/dispatch.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "product/gap.h"
#include "relay/rules/actions/actions.h"

#include <stdlib.h>

#define PAUSE_MIN (250 * MILLISECOND)
#define PAUSE_MAX (30 * SECOND)

/* Tells a rule from the others, and from one that an edit has put in its place. */
static uint64_t tag_of(const rule *entry)
{
    uint64_t tags = (UINT64_C(1) << (64 - PROGRESS_OFFSET_BITS)) - 1;
    return (entry->hash % tags + entry->index) % tags + 1;
}

static outcome carry_out(action_context *shared, const rule *entry, const pq_product *product)
{
    const plan *planned = &shared->planned;
    plan_match(&shared->planned, entry, &product->info, shared->ldm_words);
    if (planned->expanded.complaint)
        log_warn("%s:%u: %s, for \"%.200s\"", entry->file, entry->line, planned->expanded.complaint,
                 product->info.id);
    if (planned->refusal) {
        error_fill(&shared->trouble, PQ_INVALID, "%s", planned->refusal);
        return OUTCOME_FAILED;
    }
    if (planned->path)
        return act_file(shared, entry, product);
    if (!planned->command)
        return OUTCOME_DONE;
    return (entry->action == ACTION_EXEC ? act_exec : act_pipe)(shared, entry, product);
}

static void report_failure(action_context *shared, const rule *entry, const pq_product *product)
{
    runner_fail(shared->env, "%s:%u: %s failed for \"%.200s\": %s", entry->file, entry->line,
                action_name(entry->action), product->info.id, shared->trouble.message);
    pq_gap gap = gap_of_rule(entry->file, entry->line);
    gap_add_failed(&gap, product);
    host_give_up(shared->env, &gap);
}

/* OUTCOME_BLOCKED while retry= lasts. The pauses grow with the time that it has been failing. */
static outcome plan_retry(dispatcher *dispatching, const rule *entry, const pq_product *product)
{
    int64_t now = clock_steady();
    if (dispatching->failing_seq != product->seq || dispatching->failing_rule != entry->hash)
        dispatching->failing_since = now;
    int64_t spent = now - dispatching->failing_since, left = dispatching->shared->retry - spent;
    if (left <= 0)
        return OUTCOME_FAILED;
    dispatching->failing_seq = product->seq;
    dispatching->failing_rule = entry->hash;
    dispatching->pause = MIN(MIN(PAUSE_MIN + spent / 4, PAUSE_MAX), left);
    error_prefix(&dispatching->shared->trouble, "\"%.200s\" will be tried again", product->info.id);
    return OUTCOME_BLOCKED;
}

static void note_done(dispatcher *dispatching, const rule *entry)
{
    if (dispatching->done_count == dispatching->done_capacity) {
        dispatching->done_capacity = 2 * dispatching->done_capacity + 8;
        dispatching->done =
            must_resize(dispatching->done, dispatching->done_capacity, sizeof *dispatching->done);
    }
    dispatching->done[dispatching->done_count++] = entry->hash;
}

static bool is_done(const dispatcher *dispatching, size_t among, const rule *entry)
{
    for (size_t i = 0; i < among; i++)
        if (dispatching->done[i] == entry->hash)
            return true;
    return false;
}

/* The match that the progress names; `count` if the rules have changed so that none is. */
static size_t find_in_hand(const rule_progress *steps, rule *const *matches, size_t count)
{
    size_t at = 0;
    while (at < count && tag_of(matches[at]) != steps->action)
        at++;
    return at;
}

outcome dispatch_take(dispatcher *dispatching, rule_table *table, const pq_product *product)
{
    action_context *shared = dispatching->shared;
    rule *const *matches;
    size_t count = table_match(table, &product->info, &matches), at = 0;
    size_t in_hand = shared->steps.action ? find_in_hand(&shared->steps, matches, count) : count;
    if (!shared->steps.action || in_hand < count)
        dispatching->done_count = 0;
    size_t done_earlier = dispatching->done_count;
    for (; in_hand < count && at < in_hand; at++)
        note_done(dispatching, matches[at]);

    outcome whole = OUTCOME_DONE;
    for (; at < count; at++) {
        const rule *entry = matches[at];
        if (is_done(dispatching, done_earlier, entry))
            continue;
        if (at != in_hand)
            rule_progress_note(&shared->steps, tag_of(entry), PROGRESS_NO_OFFSET);
        outcome result = carry_out(shared, entry, product);
        dispatching->pause = PAUSE_MIN;
        if (result == OUTCOME_RETRY)
            result = plan_retry(dispatching, entry, product);
        if (result == OUTCOME_BLOCKED)
            error_prefix(&shared->trouble, "%s:%u", entry->file, entry->line);
        if (result == OUTCOME_BLOCKED || result == OUTCOME_STOPPED)
            return result;
        if (result == OUTCOME_FAILED) {
            report_failure(shared, entry, product);
            whole = result;
        }
        dispatching->failing_seq = 0;
        note_done(dispatching, entry);
    }
    return whole;
}

void dispatch_sync(dispatcher *dispatching, rule_table *table, const pq_product *product)
{
    action_context *shared = dispatching->shared;
    rule *const *matches;
    size_t count = table_match(table, &product->info, &matches);
    for (size_t i = 0; i < count; i++) {
        plan_match(&shared->planned, matches[i], &product->info, shared->ldm_words);
        if (shared->planned.path && !shared->planned.refusal)
            act_file_sync(shared);
    }
}

void dispatch_begin(dispatcher *dispatching, rule_table *table)
{
    static const pq_product begin = {
        .info = {.id = BEGIN_ID, .feed = "", .origin = "localhost", .feed_mask = FEED_ANY},
        .content = "",
    };
    action_context *shared = dispatching->shared;
    rule_progress kept = shared->steps;
    rule *const *matches;
    size_t count = table_match_begin(table, &matches);
    for (size_t i = 0; i < count; i++) {
        shared->steps = (rule_progress){.offset = PROGRESS_NO_OFFSET};
        outcome result = carry_out(shared, matches[i], &begin);
        if (result != OUTCOME_DONE && result != OUTCOME_STOPPED)
            report_failure(shared, matches[i], &begin);
    }
    shared->steps = kept;
}

void dispatch_free(dispatcher *dispatching)
{
    free(dispatching->done);
}
