/* Takes one product through the rules that it matches. */
#pragma once

#include "relay/rules/stage.h"
#include "relay/rules/table.h"

/* Start from zeros but for `scene`. */
typedef struct actor {
    stage *scene;
    /* The hashes of the rules that are done with the product in hand. They outlast a reload. */
    uint64_t *done;
    size_t done_count, done_capacity;
} actor;

/* Failures are reported, and do not stop later rules. After OUTCOME_BLOCKED or OUTCOME_STOPPED, or
 * a kill, taking the same product with the same trail goes on at the action that was in hand. */
outcome actor_take(actor *acting, rule_table *table, const pq_product *product);

/* Runs the rules that name _BEGIN_. It leaves the trail alone. */
void actor_begin(actor *acting, rule_table *table);

void actor_free(actor *acting);
