/* A rule file, read; and which of its rules a product matches. */
#pragma once

#include "relay/rules/match/rule.h"

enum { RULE_TEXT_MAX = 64 * 1024 };

typedef struct rule_table rule_table;

/* Sees each valid rule as it is read, so that warnings and errors come in the file's order. */
typedef void rule_review(void *context, const rule *entry, findings *found);

/* NULL if there were errors. `review` may be NULL. */
rule_table *table_load(const char *path, rule_review *review, void *context, findings *found);
void table_free(rule_table *table);

size_t table_size(const rule_table *table);

/* The rules to run, from top to bottom, with their groups set. They last until the next call. */
size_t table_match(rule_table *table, const pq_info *info, rule *const **matches);

/* The same for the start-up event, which only rules that name _BEGIN_ take. */
size_t table_match_begin(rule_table *table, rule *const **matches);

#define BEGIN_ID "_BEGIN_"
