#include "relay/rules/match/rule.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "product/pattern.h"
#include "relay/rules/expand.h"

#include <stdlib.h>
#include <strings.h>

#define NEEDS_TAB "blanks do not separate a rule's fields: put a tab"

static const char *const action_names[] = {"NOOP",  "FILE",  "STDIOFILE", "PIPE",
                                           "SPIPE", "XPIPE", "EXEC",      "DBFILE"};

const char *action_name(rule_action action)
{
    return action_names[action];
}

bool action_is_file(rule_action action)
{
    return action == ACTION_FILE || action == ACTION_STDIOFILE;
}

bool action_is_pipe(rule_action action)
{
    return action == ACTION_PIPE || action == ACTION_SPIPE || action == ACTION_XPIPE;
}

static bool find_action(const char *word, size_t size, rule_action *action)
{
    for (size_t i = 0; i < COUNT_OF(action_names); i++) {
        if (strlen(action_names[i]) == size && strncasecmp(word, action_names[i], size) == 0) {
            *action = (rule_action)i;
            return true;
        }
    }
    return false;
}

/* Whether an action's name stands among the blank-separated words of a field. */
static bool hides_action(const char *field, rule_action *action)
{
    if (!strchr(field, ' '))
        return false;
    for (const char *at = field; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (find_action(at, size, action))
            return true;
        at += size;
    }
    return false;
}

static char *next_field(char **rest)
{
    char *field = *rest;
    *rest += strcspn(field, "\t");
    if (**rest) {
        *(*rest)++ = '\0';
        *rest += strspn(*rest, "\t");
    }
    return field;
}

/* Explains an entry whose third field is no action. */
static void report_shape(const rule *entry, const char *feed, const char *action, findings *found)
{
    const char *file = entry->file;
    unsigned line = entry->line;
    rule_action meant;
    if (find_action(feed, strcspn(feed, " "), &meant)) {
        found_error(found, file, line,
                    "%s has no feed and pattern before it: a rule goes on only over indented "
                    "lines, and an empty line ends it",
                    action_name(meant));
    } else if (hides_action(action, &meant) || hides_action(entry->pattern, &meant)) {
        found_error(found, file, line, NEEDS_TAB " before and after %s", action_name(meant));
    } else if (strchr(feed, ' ') &&
               (!*action || find_action(entry->pattern, strlen(entry->pattern), &meant))) {
        found_error(found, file, line, NEEDS_TAB " between feed, pattern, action and arguments");
    } else if (!*action) {
        found_error(found, file, line,
                    "a rule needs a feed, a pattern and an action, with tabs between them");
    } else {
        const char *nearest = action_names[0];
        for (size_t i = 1; i < COUNT_OF(action_names); i++)
            if (text_distance(action, action_names[i]) < text_distance(action, nearest))
                nearest = action_names[i];
        if (text_distance(action, nearest) <= 2)
            found_error(found, file, line, "unknown action \"%s\" (did you mean %s?)", action,
                        nearest);
        else
            found_error(found, file, line,
                        "unknown action \"%s\": the third tab-separated field is FILE, "
                        "STDIOFILE, PIPE, SPIPE, XPIPE, EXEC or NOOP",
                        action);
    }
}

/* One more than the highest group in use. Finding groups costs several times more than matching. */
static size_t groups_used(const char *arguments)
{
    size_t count = 0;
    for (const char *at = arguments; *at;) {
        token next = read_token(&at);
        if (next.kind == TOKEN_GROUP)
            count = MAX(count, next.group + 1);
    }
    return count;
}

static bool compile(rule *entry, findings *found)
{
    const char *text = entry->pattern;
    while (text[0] == '.' && text[1] == '*' && text[2] && !strchr("*+?{", text[2]))
        text += 2;
    entry->trimmed = text != entry->pattern;
    entry->otherwise = strcmp(text, "^_ELSE_$") == 0;
    size_t used = entry->otherwise ? 0 : groups_used(entry->arguments);
    pq_error error;
    if (pattern_compile(text, used ? PATTERN_CAPTURES : 0, &entry->compiled, &error) != PQ_OK) {
        found_error(found, entry->file, entry->line, "%s", error.message);
        return false;
    }
    const char *fault;
    if (!(entry->tree = pattern_parse(text, false, &fault))) {
        found_error(found, entry->file, entry->line, "%s", fault);
        return false;
    }
    entry->group_count = used > 1 ? entry->tree->groups + 1 : used;
    entry->groups = must_alloc(entry->group_count + 1, sizeof *entry->groups);
    return true;
}

rule *rule_parse(const char *text, const char *file, unsigned line, findings *found)
{
    size_t size = strlen(text);
    rule *entry = must_alloc(1, sizeof *entry + size + 1);
    char *rest = memcpy(entry->text, text, size + 1);
    entry->file = file;
    entry->line = line;
    entry->hash = checksum_of(text, size);
    const char *feed = next_field(&rest);
    entry->pattern = next_field(&rest);
    const char *action = next_field(&rest);
    entry->arguments = rest;

    if (!find_action(action, strlen(action), &entry->action)) {
        report_shape(entry, feed, action, found);
        rule_free(entry);
        return NULL;
    }
    pq_error error;
    bool fed = feed_set_parse(feed, &entry->feeds, &error) == PQ_OK;
    if (!fed)
        found_error(found, file, line, "%s", error.message);
    if (compile(entry, found) && fed)
        return entry;
    rule_free(entry);
    return NULL;
}

void rule_free(rule *entry)
{
    pattern_free(entry->compiled);
    free(entry->tree);
    free(entry->groups);
    free(entry);
}

bool rule_matches(rule *entry, const char *id)
{
    return pattern_capture(entry->compiled, id, entry->group_count, entry->groups);
}
