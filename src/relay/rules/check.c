/* Arguments are judged by expanding them for a made-up product, so that the checker sees the same
 * words as a run does. */
#include "relay/rules/check.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "product/pattern.h"
#include "relay/rules/guard.h"
#include "relay/rules/match/table.h"
#include "relay/rules/plan.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>

/* Short runs of dots pick fields out of a heading; longer ones are apt to span a blank. */
enum { BLANK_LIKELY = 9 };

typedef struct checker {
    bool ldm_words;
    void *earlier; /* a tsearch() tree of rules, by their text */
    plan trial;
    const rule *entry;
    findings *found;
} checker;

#define warn(c, ...) found_warning((c)->found, (c)->entry->file, (c)->entry->line, __VA_ARGS__)

/* The made-up product. Its groups capture "01", or all of the id where a blank is wanted. */
static const pq_info sample = {.id = "01 1", .created = 20 * DAY};

static void try_out(checker *c)
{
    size_t count = c->entry->group_count;
    regmatch_t *groups = must_alloc(count + 1, sizeof *groups);
    for (size_t i = 0; i < count; i++)
        groups[i].rm_eo = 2;
    plan_make(&c->trial, c->entry, &sample, &(captures){groups, count, false});
    free(groups);
}

static void check_pattern(checker *c)
{
    const char *text = c->entry->pattern;
    size_t size = strlen(text);
    if (!feed_sets_overlap(&c->entry->feeds, &c->entry->feeds))
        warn(c, "the feed expression selects nothing, so the rule never runs");
    if (c->entry->trimmed)
        warn(c, "a leading \".*\" is dropped from the pattern, as in LDM, which can change what "
                "is captured: remove it, or write \"^.*\"");
    if (size > 1 && text[0] == '"' && text[size - 1] == '"')
        warn(c, "the quotes are part of the pattern, and match only quotes in an id");
    if (size > 1 && text[0] == ' ' && text[strspn(text, " ")] == '^')
        warn(c, "the blank before ^ is part of the pattern, which therefore never matches");
    if (!c->entry->otherwise && strstr(text, "_ELSE_"))
        warn(c, "only the exact pattern ^_ELSE_$ takes what no earlier rule matched");
    const char *doubt = pattern_doubt(text);
    if (doubt)
        warn(c, "%s", doubt);
    for (const char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
        if (at[1] == 'd') {
            warn(c, "\\d in a pattern is the letter d: write [0-9] for a digit");
            break;
        }
    }
}

static void check_references(checker *c)
{
    const rule *entry = c->entry;
    for (const char *at = entry->arguments; *at;) {
        const char *start = at;
        token next = read_token(&at);
        if (next.kind == TOKEN_TIME && !strchr("aAbBcCdDeFgGhHIjklmMnpPrRsStTuUVwWxXyYzZ%", at[-1]))
            warn(c, "%.*s is no strftime conversion: write %%%% for a percent sign", (int)next.size,
                 next.text);
        if (next.kind != TOKEN_GROUP)
            continue;
        if (*start == '&' && (*at == '&' || (start > entry->arguments && start[-1] == '>'))) {
            warn(c, "& stands for the matched part of the id: write \\& for an ampersand");
            at += *at == '&';
        } else if (entry->otherwise) {
            warn(c, "%.*s gives nothing in a ^_ELSE_$ rule", (int)(at - start), start);
        } else if (next.group > entry->tree->groups) {
            warn(c, "%.*s gives nothing: the pattern has %u group%s", (int)(at - start), start,
                 entry->tree->groups, entry->tree->groups == 1 ? "" : "s");
        }
    }
}

static void check_options(checker *c)
{
    rule_action action = c->entry->action;
    for (size_t i = 0; action != ACTION_EXEC && i < c->trial.option_count; i++) {
        const char *word = c->trial.expanded.list[i];
        const action_option *option = option_find(word);
        if (!option)
            warn(c, "unknown option %s is ignored", word);
        else if (option->flag == OPTION_EDEX)
            warn(c, "-edex is unsupported: the file is written, but AWIPS is not told");
        else if (!(option->actions & 1U << action))
            warn(c, "%s ignores the option %s", action_name(action), word);
        else if (strcmp(word, option->name) != 0)
            warn(c, "option %s is taken as %s, since only two letters count", word, option->name);
    }
}

/* Forms that survived expansion were meant to be expanded. */
static void check_leftover_forms(checker *c, const char *word)
{
    for (const char *at = word; (at = strchr(at, '(')); at++) {
        size_t digits = strspn(at + 1, "0123456789");
        if (digits != 2 && at[1 + digits] == ':' && isalpha((uint8_t)at[2 + digits]))
            warn(c, "a (DD:...) form stays as it is unless DD is exactly two digits");
        else if (strncasecmp(at, "(seq)", 5) == 0)
            warn(c, "%.5s stays as it is: write (seq) in lower case", at);
    }
}

static void check_path(checker *c)
{
    const plan *trial = &c->trial;
    if (trial->option_count + 1 < trial->expanded.count)
        warn(c, "the path is the last word, \"%s\"; \"%s\" before it is ignored%s", trial->path,
             trial->expanded.list[trial->option_count],
             strchr(c->entry->arguments, '#') ? " (a comment needs a line of its own)" : "");
    else if (trial->path[0] == '-')
        warn(c, "the last word is always the path, so this writes a file called %s", trial->path);
}

static void check_command(checker *c)
{
    static const char *const operators[] = {">", ">>", "<", "|", "||", "&&", ";", "2>", "2>&1"};
    char *const *command = c->trial.command;
    const char *script = guard_find_script(&c->trial.expanded, command);
    if (command[0][0] == '-')
        warn(c, "%s is taken as the program to run", command[0]);
    if (plan_pipes_to_ldms_pqinsert(&c->trial, c->entry))
        warn(c, "the action can fail: %s", LDM_PQINSERT_FAULT);
    if (script && guard_has_capture(&c->trial.expanded, script))
        warn(c, "text from the id goes into a shell script, so an id with shell syntax is "
                "refused: use $PQ_ID there, or pass the text as an argument after the script");
    for (char *const *word = command + 1; *word; word++) {
        if (strcmp(*word, "#") == 0)
            warn(c, "# is passed to the command: a comment needs a line of its own");
        for (size_t i = 0; i < COUNT_OF(operators); i++)
            if (strcmp(*word, operators[i]) == 0)
                warn(c, "%s is passed to the command as an argument: no shell is involved", *word);
    }
}

/* How many of a node's bytes could be blanks, up to BLANK_LIKELY. Sets a bit for each group that
 * reaches it. */
static unsigned openness(const pattern_node *node, uint64_t *blank_groups)
{
    if (node->kind == NODE_BYTE && byte_set_has(&node->bytes, ' '))
        return byte_set_has(&node->bytes, '\0') ? 1 : BLANK_LIKELY;
    unsigned total = 0;
    for (const pattern_node *child = node->child; child; child = child->next) {
        unsigned part = openness(child, blank_groups);
        total = node->kind == NODE_GROUP ? MAX(total, part) : total + part;
    }
    if (node->kind == NODE_GROUP && node->value < 64 && total >= BLANK_LIKELY)
        *blank_groups |= UINT64_C(1) << node->value;
    return MIN(node->kind == NODE_REPEAT ? total * node->most : total, BLANK_LIKELY);
}

static void check_blanks(checker *c)
{
    words *expanded = &c->trial.expanded;
    regmatch_t groups[64] = {{0}};
    uint64_t blank_groups = 0;
    openness(c->entry->tree->nodes, &blank_groups);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        groups[i].rm_eo = blank_groups >> i & 1 ? 4 : 2;
    captures taken = {groups, MIN(COUNT_OF(groups), c->entry->group_count), false};
    words_expand(expanded, c->entry->arguments, &sample, &taken);
    size_t whole = expanded->count;
    taken.split = true;
    words_expand(expanded, c->entry->arguments, &sample, &taken);
    if (expanded->count == whole)
        return;
    if (c->trial.path)
        warn(c, "blanks captured from an id stay in the path, where LDM kept only the last word: "
                "put the path in double quotes if that is meant, or see ldm-words=yes");
    else
        warn(c, "captured text with blanks stays one argument, where LDM split it: put it in "
                "double quotes, or set ldm-words=yes to split it");
}

static int compare_rules(const void *a, const void *b)
{
    uint64_t first = ((const rule *)a)->hash, second = ((const rule *)b)->hash;
    return (first > second) - (first < second);
}

static void check_repetition(checker *c)
{
    const rule *const *first = tsearch(c->entry, &c->earlier, compare_rules);
    if (first && *first != c->entry)
        warn(c, "the same rule is on line %u, so its action runs twice", (*first)->line);
}

static void review(void *context, const rule *entry, findings *found)
{
    checker *c = context;
    const words *expanded = &c->trial.expanded;
    c->entry = entry;
    c->found = found;
    check_pattern(c);
    if (entry->action == ACTION_NOOP)
        return;
    check_repetition(c);
    check_references(c);
    try_out(c);
    if (c->trial.refusal) {
        warn(c, "the action will fail: %s", c->trial.refusal);
        return;
    }
    if (expanded->complaint)
        warn(c, "%s", expanded->complaint);
    if (expanded->open_quote)
        warn(c, "a double quote is not closed");
    for (size_t i = 0; i < expanded->count; i++)
        check_leftover_forms(c, expanded->list[i]);
    check_options(c);
    if (c->trial.path)
        check_path(c);
    else
        check_command(c);
    if (!c->ldm_words)
        check_blanks(c);
}

static void keep(void *entry)
{
    (void)entry;
}

rule_table *rules_check_and_load(const char *path, bool ldm_words, findings *found)
{
    checker c = {.ldm_words = ldm_words};
    rule_table *table = table_load(path, review, &c, found);
    tdestroy(c.earlier, keep);
    plan_free(&c.trial);
    return table;
}

void rules_check(const char *path, bool ldm_words, findings *found)
{
    table_free(rules_check_and_load(path, ldm_words, found));
}
