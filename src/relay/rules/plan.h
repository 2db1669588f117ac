/* What one rule would do with one product: its options, and its path or command. */
#pragma once

#include "relay/rules/expand.h"
#include "relay/rules/match/rule.h"

enum {
    OPTION_CLOSE = 1 << 0,
    OPTION_FLUSH = 1 << 1,
    OPTION_OVERWRITE = 1 << 2,
    OPTION_STRIP = 1 << 3,
    OPTION_REMOVEWMO = 1 << 4,
    OPTION_METADATA = 1 << 5,
    OPTION_NODATA = 1 << 6,
    OPTION_LOG = 1 << 7,
    OPTION_TRANSIENT = 1 << 8,
    OPTION_EDEX = 1 << 9,
    OPTION_WAIT = 1 << 10,
};

typedef struct action_option {
    const char *name; /* with its dash; NULL ends the list */
    unsigned flag;
    unsigned actions; /* a bit for each rule_action that heeds it */
} action_option;

extern const action_option action_options[];

/* The option of a file or pipe that a word stands for, by its first two letters; or NULL. */
const action_option *option_find(const char *word);

/* Start from zeros, and use it again and again. */
typedef struct plan {
    words expanded;
    size_t option_count; /* leading words */
    unsigned options;
    const char *path;     /* of a file action */
    char *const *command; /* of a pipe or EXEC; ends with NULL */
    const char *refusal;  /* why it cannot be carried out; or NULL */
} plan;

void plan_make(plan *made, const rule *entry, const pq_info *info, const captures *taken);

/* For a rule that has just matched. */
void plan_match(plan *made, const rule *entry, const pq_info *info, bool ldm_words);

#define LDM_PQINSERT_FAULT                                                                         \
    "LDM's pqinsert would corrupt a piped product of over 64 KiB: have the LDM REQUEST from this " \
    "relay"

/* For a plan that has a command. */
bool plan_pipes_to_ldms_pqinsert(const plan *made, const rule *entry);

void plan_free(plan *made);

/* Words on one line, quoted where need be. The caller frees it. */
char *show_command(char *const *command);
