/* Takes one product through the rules that it matches. */
#pragma once

#include "relay/rules/context.h"
#include "relay/rules/match/table.h"

/* Start from zeros but for `shared`. */
typedef struct dispatcher {
    action_context *shared;
    /* The hashes of the rules that are done with the product in hand. They outlast a reload. */
    uint64_t *done;
    size_t done_count, done_capacity;
    /* The action that is being tried again. */
    uint64_t failing_seq, failing_rule;
    int64_t failing_since;
    int64_t pause; /* after OUTCOME_BLOCKED: how long to wait before taking the product again */
} dispatcher;

/* Failures are reported as gaps, and do not stop later rules. After OUTCOME_BLOCKED or
 * OUTCOME_STOPPED, or a kill, taking the same product with the same progress goes on at the action
 * that was in hand. */
outcome dispatch_take(dispatcher *dispatching, rule_table *table, const pq_product *product);

/* Has the files that the rules name for this product synced, and writes nothing. */
void dispatch_sync(dispatcher *dispatching, rule_table *table, const pq_product *product);

/* Runs the rules that name _BEGIN_. It leaves the progress alone. */
void dispatch_begin(dispatcher *dispatching, rule_table *table);

void dispatch_free(dispatcher *dispatching);
