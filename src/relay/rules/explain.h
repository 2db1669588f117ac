/* Shows what rules would do with a product, without doing it. */
#pragma once

#include "relay/rules/match/table.h"

#include <stdio.h>

void rules_explain(rule_table *table, const pq_info *info, bool ldm_words, FILE *to);
