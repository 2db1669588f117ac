#include "relay/rules/explain.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/rules/plan.h"

#include <stdlib.h>
#include <string.h>

static void print_line(FILE *to, const char *lead, const char *text)
{
    size_t capacity = 4 * strlen(text) + 1;
    char *escaped = must_alloc(capacity, 1);
    fprintf(to, "%s%s\n", lead, text_escape(escaped, capacity, text));
    free(escaped);
}

static void print_effect(FILE *to, const plan *planned, rule_action action)
{
    if (planned->refusal) {
        print_line(to, "    fails: ", planned->refusal);
    } else if (planned->path) {
        print_line(to, planned->options & OPTION_OVERWRITE ? "    overwrites " : "    appends to ",
                   planned->path);
    } else if (planned->command) {
        char *command = show_command(planned->command);
        print_line(to, action == ACTION_EXEC ? "    runs " : "    pipes to ", command);
        free(command);
    } else {
        fputs("    does nothing, but counts as a match\n", to);
    }
    if (planned->expanded.complaint)
        print_line(to, "    warns: ", planned->expanded.complaint);
}

void rules_explain(rule_table *table, const pq_info *info, bool ldm_words, FILE *to)
{
    plan planned = {0};
    rule *const *matches;
    size_t count = table_match(table, info, &matches);
    for (size_t i = 0; i < count; i++) {
        const rule *entry = matches[i];
        plan_match(&planned, entry, info, ldm_words);
        fprintf(to, "%s:%u: %s", entry->file, entry->line, action_name(entry->action));
        for (const action_option *option = action_options; option->name; option++)
            if (planned.options & option->flag)
                fprintf(to, " %s", option->name);
        print_line(to, " for ", entry->pattern);
        print_effect(to, &planned, entry->action);
    }
    if (!count)
        fputs("no rule matches\n", to);
    plan_free(&planned);
}
