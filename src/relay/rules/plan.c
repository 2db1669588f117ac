#include "relay/rules/plan.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/rules/guard.h"

#include <stdlib.h>
#include <string.h>

/* It reads each piece of its input over the one before, so only one pipeful is safe. */
#define LDM_PQINSERT_READS (64 * KIB)

enum {
    ON_FILE = 1 << ACTION_FILE,
    ON_FILES = ON_FILE | 1 << ACTION_STDIOFILE,
    ON_PIPE = 1 << ACTION_PIPE,
    ON_PIPES = ON_PIPE | 1 << ACTION_SPIPE | 1 << ACTION_XPIPE,
};

const action_option action_options[] = {
    {"-close", OPTION_CLOSE, ON_FILES | ON_PIPES},
    {"-flush", OPTION_FLUSH, ON_FILES | ON_PIPES},
    {"-overwrite", OPTION_OVERWRITE, ON_FILES},
    {"-strip", OPTION_STRIP, ON_FILES | ON_PIPE},
    {"-removewmo", OPTION_REMOVEWMO, ON_FILES | ON_PIPE},
    {"-metadata", OPTION_METADATA, ON_FILE | ON_PIPE},
    {"-nodata", OPTION_NODATA, ON_PIPE},
    {"-log", OPTION_LOG, ON_FILES},
    {"-transient", OPTION_TRANSIENT, ON_PIPES},
    {"-edex", OPTION_EDEX, 0},
    {"-wait", OPTION_WAIT, 0}, /* EXEC reads it in full */
    {NULL, 0, 0},
};

const action_option *option_find(const char *word)
{
    for (const action_option *option = action_options; option->name; option++)
        if (strncmp(word, option->name, 3) == 0)
            return option;
    return NULL;
}

static void read_options(plan *made, rule_action action)
{
    const words *expanded = &made->expanded;
    for (; made->option_count + 1 < expanded->count; made->option_count++) {
        const char *word = expanded->list[made->option_count];
        if (word[0] != '-' || words_flags(expanded, word)[0] == BYTE_CAPTURED)
            return;
        bool own = !guard_has_capture(expanded, word);
        if (action == ACTION_EXEC) {
            made->option_count = own && strcmp(word, "-wait") == 0;
            made->options = made->option_count ? OPTION_WAIT : 0;
            return;
        }
        const action_option *option = own ? option_find(word) : NULL;
        if (option && option->actions & 1U << action)
            made->options |= option->flag;
    }
}

/* Splitting a path keeps only its last word, which would lose a folder that the rule names. */
static bool names_folder(const words *expanded)
{
    const char *path = expanded->list[expanded->count - 1];
    const uint8_t *flags = words_flags(expanded, path);
    for (size_t i = 0; path[i] && flags[i] != BYTE_CAPTURED; i++)
        if (path[i] == '/')
            return true;
    return false;
}

bool plan_pipes_to_ldms_pqinsert(const plan *made, const rule *entry)
{
    const char *program = made->command[0];
    if (!action_is_pipe(entry->action) || *program != '/' ||
        strcmp(basename(program), "pqinsert") != 0)
        return false;
    /* Ours is a link to this program. */
    char *real = realpath(program, NULL);
    bool is = real && strcmp(basename(real), "pqinsert") == 0;
    free(real);
    return is;
}

void plan_make(plan *made, const rule *entry, const pq_info *info, const captures *taken)
{
    words *expanded = &made->expanded;
    bool file = action_is_file(entry->action);
    made->option_count = made->options = 0;
    made->path = made->refusal = expanded->complaint = NULL;
    made->command = NULL;
    if (entry->action == ACTION_DBFILE)
        made->refusal = "DBFILE is unsupported: use FILE, or NOOP to drop the product";
    if (entry->action == ACTION_NOOP || made->refusal)
        return;

    captures whole = {taken->groups, taken->count, taken->split && !file};
    words_expand(expanded, entry->arguments, info, &whole);
    if (file && taken->split && expanded->count && !names_folder(expanded))
        words_expand(expanded, entry->arguments, info, taken);
    if (!expanded->count) {
        made->refusal = file ? "the rule gives no path" : "the rule gives no command";
        return;
    }
    read_options(made, entry->action);
    if (file) {
        made->path = expanded->list[expanded->count - 1];
        made->refusal = guard_path(expanded, &made->path);
    } else {
        made->command = expanded->list + made->option_count;
        made->refusal = guard_command(expanded, made->command, taken->split);
        if (info->size > LDM_PQINSERT_READS && plan_pipes_to_ldms_pqinsert(made, entry))
            made->refusal = LDM_PQINSERT_FAULT;
    }
}

void plan_match(plan *made, const rule *entry, const pq_info *info, bool ldm_words)
{
    plan_make(made, entry, info, &(captures){entry->groups, entry->group_count, ldm_words});
}

void plan_free(plan *made)
{
    words_free(&made->expanded);
}

char *show_command(char *const *command)
{
    size_t size = 1;
    for (char *const *word = command; *word; word++)
        size += strlen(*word) + 3;
    char *line = must_alloc(size, 1), *end = line;
    for (char *const *word = command; *word; word++) {
        const char *quote = strpbrk(*word, " \t") ? "\"" : "";
        end = stpcpy(end, word == command ? "" : " ");
        end = stpcpy(stpcpy(stpcpy(end, quote), *word), quote);
    }
    return line;
}
