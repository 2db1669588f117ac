/* One entry of a rule file (LDM's pqact.conf): feed, pattern, action and arguments. */
#pragma once

#include "product/feed.h"
#include "product/pattern/tree.h"
#include "relay/common/findings.h"

#include <regex.h>

typedef enum rule_action {
    ACTION_NOOP,
    ACTION_FILE,
    ACTION_STDIOFILE,
    ACTION_PIPE,
    ACTION_SPIPE,
    ACTION_XPIPE,
    ACTION_EXEC,
    ACTION_DBFILE, /* unsupported: always fails */
} rule_action;

const char *action_name(rule_action action);
bool action_is_file(rule_action action);
bool action_is_pipe(rule_action action);

typedef struct rule {
    const char *file; /* borrowed */
    unsigned line;
    size_t index;  /* in its table */
    uint64_t hash; /* of its text */
    rule_action action;
    const char *pattern, *arguments; /* as written */
    bool trimmed;                    /* a leading ".*" was dropped, as LDM drops it */
    bool otherwise;                  /* the pattern is ^_ELSE_$ */
    pattern_tree *tree;              /* until the rule is in its table, and reviewed */
    struct pattern *compiled;
    /* What the last id matched, as far as the arguments use it. */
    regmatch_t *groups;
    size_t group_count;
    feed_set feeds;
    char text[];
} rule;

/* From an entry whose lines have been joined with tabs. NULL once its errors have been reported. */
rule *rule_parse(const char *text, const char *file, unsigned line, findings *found);
void rule_free(rule *entry);

/* Tries the pattern, and sets `groups`. */
bool rule_matches(rule *entry, const char *id);
