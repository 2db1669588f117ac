/* Checks a rule file: its errors, and what loads but is probably not what its writer meant. */
#pragma once

#include "relay/common/findings.h"

void rules_check(const char *path, bool ldm_words, findings *found);

struct rule_table;

/* The same, keeping the rules for table_free(). NULL if there were errors. */
struct rule_table *rules_check_and_load(const char *path, bool ldm_words, findings *found);
