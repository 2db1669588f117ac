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
    uint64_t tags = (UINT64_C(1) << (64 - TRAIL_OFFSET_BITS)) - 1;
    return (entry->hash % tags + entry->index) % tags + 1;
}

static outcome carry_out(stage *scene, const rule *entry, const pq_product *product)
{
    const plan *planned = &scene->planned;
    plan_match(&scene->planned, entry, &product->info, scene->ldm_words);
    if (planned->expanded.complaint)
        log_warn("%s:%u: %s, for \"%.200s\"", entry->file, entry->line, planned->expanded.complaint,
                 product->info.id);
    if (planned->refusal) {
        error_fill(&scene->trouble, PQ_INVALID, "%s", planned->refusal);
        return OUTCOME_FAILED;
    }
    if (planned->path)
        return act_file(scene, entry, product);
    if (!planned->command)
        return OUTCOME_DONE;
    return (entry->action == ACTION_EXEC ? act_exec : act_pipe)(scene, entry, product);
}

static void report_failure(stage *scene, const rule *entry, const pq_product *product)
{
    host_fail(scene->host, "%s:%u: %s failed for \"%.200s\": %s", entry->file, entry->line,
              action_name(entry->action), product->info.id, scene->trouble.message);
    pq_gap gap = gap_of_rule(entry->file, entry->line);
    gap_add_failed(&gap, product);
    host_give_up(scene->host, &gap);
}

/* OUTCOME_BLOCKED while retry= lasts. The pauses grow with the time that it has been failing. */
static outcome plan_retry(actor *acting, const rule *entry, const pq_product *product)
{
    int64_t now = clock_steady();
    if (acting->failing_seq != product->seq || acting->failing_rule != entry->hash)
        acting->failing_since = now;
    int64_t spent = now - acting->failing_since, left = acting->scene->retry - spent;
    if (left <= 0)
        return OUTCOME_FAILED;
    acting->failing_seq = product->seq;
    acting->failing_rule = entry->hash;
    acting->pause = MIN(MIN(PAUSE_MIN + spent / 4, PAUSE_MAX), left);
    error_prefix(&acting->scene->trouble, "\"%.200s\" will be tried again", product->info.id);
    return OUTCOME_BLOCKED;
}

static void note_done(actor *acting, const rule *entry)
{
    if (acting->done_count == acting->done_capacity) {
        acting->done_capacity = 2 * acting->done_capacity + 8;
        acting->done = must_resize(acting->done, acting->done_capacity, sizeof *acting->done);
    }
    acting->done[acting->done_count++] = entry->hash;
}

static bool is_done(const actor *acting, size_t among, const rule *entry)
{
    for (size_t i = 0; i < among; i++)
        if (acting->done[i] == entry->hash)
            return true;
    return false;
}

/* The match that the trail names; `count` if the rules have changed so that none is. */
static size_t find_in_hand(const trail *steps, rule *const *matches, size_t count)
{
    size_t at = 0;
    while (at < count && tag_of(matches[at]) != steps->action)
        at++;
    return at;
}

outcome actor_take(actor *acting, rule_table *table, const pq_product *product)
{
    stage *scene = acting->scene;
    rule *const *matches;
    size_t count = table_match(table, &product->info, &matches), at = 0;
    size_t in_hand = scene->steps.action ? find_in_hand(&scene->steps, matches, count) : count;
    if (!scene->steps.action || in_hand < count)
        acting->done_count = 0;
    size_t done_earlier = acting->done_count;
    for (; in_hand < count && at < in_hand; at++)
        note_done(acting, matches[at]);

    outcome whole = OUTCOME_DONE;
    for (; at < count; at++) {
        const rule *entry = matches[at];
        if (is_done(acting, done_earlier, entry))
            continue;
        if (at != in_hand)
            trail_mark(&scene->steps, tag_of(entry), TRAIL_NO_OFFSET);
        outcome result = carry_out(scene, entry, product);
        acting->pause = PAUSE_MIN;
        if (result == OUTCOME_RETRY)
            result = plan_retry(acting, entry, product);
        if (result == OUTCOME_BLOCKED)
            error_prefix(&scene->trouble, "%s:%u", entry->file, entry->line);
        if (result == OUTCOME_BLOCKED || result == OUTCOME_STOPPED)
            return result;
        if (result == OUTCOME_FAILED) {
            report_failure(scene, entry, product);
            whole = result;
        }
        acting->failing_seq = 0;
        note_done(acting, entry);
    }
    return whole;
}

void actor_sync(actor *acting, rule_table *table, const pq_product *product)
{
    stage *scene = acting->scene;
    rule *const *matches;
    size_t count = table_match(table, &product->info, &matches);
    for (size_t i = 0; i < count; i++) {
        plan_match(&scene->planned, matches[i], &product->info, scene->ldm_words);
        if (scene->planned.path && !scene->planned.refusal)
            act_file_sync(scene);
    }
}

void actor_begin(actor *acting, rule_table *table)
{
    static const pq_product begin = {
        .info = {.id = BEGIN_ID, .feed = "", .origin = "localhost", .feed_mask = FEED_ANY},
        .content = "",
    };
    stage *scene = acting->scene;
    trail kept = scene->steps;
    rule *const *matches;
    size_t count = table_match_begin(table, &matches);
    for (size_t i = 0; i < count; i++) {
        scene->steps = (trail){.offset = TRAIL_NO_OFFSET};
        outcome result = carry_out(scene, matches[i], &begin);
        if (result != OUTCOME_DONE && result != OUTCOME_STOPPED)
            report_failure(scene, matches[i], &begin);
    }
    scene->steps = kept;
}

void actor_free(actor *acting)
{
    free(acting->done);
}
