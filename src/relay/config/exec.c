#include "relay/config/exec.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/path.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>
#include <unistd.h>

void command_free(char **words)
{
    for (char **word = words; word && *word; word++)
        free(*word);
    free((void *)words);
}

/* Splits at blanks. Double quotes group anywhere, and single ones at the start of a word. NULL if
 * a quote is left open. */
static char **command_split(const char *text)
{
    char **words = (char **)must_alloc(strlen(text) / 2 + 2, sizeof *words);
    char *word = must_alloc(strlen(text) + 1, 1);
    char quote = 0;
    for (size_t count = 0; *(text += strspn(text, " \t")); count++) {
        char *to = word;
        for (const char *start = text; *text && (quote || !strchr(" \t", *text)); text++) {
            if (quote ? *text == quote : *text == '"' || (*text == '\'' && text == start))
                quote = quote ? '\0' : *text;
            else
                *to++ = *text;
        }
        *to = '\0';
        words[count] = must_copy(word);
    }
    free(word);
    if (!quote)
        return words;
    command_free(words);
    return NULL;
}

bool exec_runs(const statement *said, const char *program)
{
    char **words = said->count > 1 ? command_split(said->words[1].text) : NULL;
    bool runs = words && words[0] && strcmp(basename(words[0]), program) == 0;
    command_free(words);
    return runs;
}

char **command_parse(statement *said, const char *text)
{
    char **words = command_split(text);
    if (words && words[0])
        return words;
    statement_error(said, NULL,
                    words ? "the command is empty" : "a quote inside the command is not closed");
    command_free(words);
    return NULL;
}

/* These are linked with LDM's library. Outside a home, an LDM may be running beside us. */
static bool needs_ldm_queue(const statement *said)
{
    static const char *const programs[] = {
        "afos", "ddplus",           "dds", "fileIngester", "gribinsert", "hds", "hrs",
        "ids",  "noaaportIngester", "pps", "pqing",        "pqcopy"};
    bool needs = false;
    for (size_t i = 0; said->home && i < COUNT_OF(programs); i++)
        needs |= exec_runs(said, programs[i]);
    return needs;
}

bool exec_apply(statement *said, config_line *line)
{
    line->exec.words = command_parse(said, line->label);
    line->exec.directory = must_copy(said->home ? said->home->folder : said->folder);
    line->exec.ours = exec_runs(said, "rtstats");
    if (!line->exec.words)
        return false;
    if (needs_ldm_queue(said))
        statement_error(said, NULL,
                        "%s writes to LDM's own queue, which nothing here reads: run it in an LDM "
                        "of its own, and REQUEST from that",
                        line->exec.words[0]);
    else if (exec_runs(said, "pqsurf"))
        statement_warning(said, NULL,
                          "%s reads LDM's queue and cannot work here, so it is not started",
                          line->exec.words[0]);
    else
        return true;
    return false;
}

/* LDM starts relative paths at its home, the folder above etc. Outside a known home, such a path
 * is used when ours, which starts beside the config file, does not exist and LDM's is plausible. */
static char *ldm_path(const statement *said, const char *path)
{
    if (said->home)
        return path_resolve(said->home->folder, path);
    const char *folder = said->folder;
    char *ours = path_resolve(folder, path);
    const char *etc = strstr(folder, "/etc");
    if (!etc || (etc[4] && etc[4] != '/') || access(ours, F_OK) == 0)
        return ours;
    char *home = must_format("%.*s", (int)(etc - folder), folder);
    char *theirs = path_resolve(*home ? home : "/", path);
    bool use_theirs = *home && (access(theirs, F_OK) == 0 || strncmp(path, "etc/", 4) == 0);
    free(home);
    free(use_theirs ? ours : theirs);
    return use_theirs ? theirs : ours;
}

static bool is_ldm_queue(const ldm_home *home, const char *path)
{
    char *resolved = path_resolve(home->folder, path);
    bool same = strcmp(resolved, home->ldm_queue) == 0;
    free(resolved);
    return same;
}

static void apply_flag(statement *said, const field *options, config_line *line, char flag,
                       const char *value)
{
    const char *option = flag == 'f'   ? "feed"
                         : flag == 'p' ? "pattern"
                         : flag == 'd' ? "dir"
                         : flag == 't' ? "timeout"
                         : flag == 'o' ? "from"
                                       : NULL;
    if (flag == 'q' && !(said->home && is_ldm_queue(said->home, value)))
        statement_warning(said, NULL, "pqact's -q is ignored: rules read this relay's queue");
    if (!option)
        return;
    char *text = flag == 'd' ? ldm_path(said, value)
                             : must_format("%s%s", value, flag == 't' || flag == 'o' ? "s" : "");
    pq_error error;
    if (field_set(field_find(options, option), text, said->folder, line, &error) != PQ_OK)
        statement_error(said, NULL, "pqact -%c: %s", flag, error.message);
    free(text);
}

/* Reads one word of flags. Returns the last word used. */
static char **apply_flags(statement *said, const field *options, config_line *line, char **word)
{
    for (const char *flag = *word + 1; *flag; flag++) {
        if (strchr("ldqfpito", *flag)) {
            if (!flag[1] && !word[1])
                statement_error(said, NULL, "pqact's -%c needs a value", *flag);
            else
                apply_flag(said, options, line, *flag, flag[1] ? flag + 1 : *++word);
            break;
        }
        if (*flag == 'e')
            statement_warning(said, NULL, "pqact's -e (EDEX) is not supported, and is ignored");
        else if (!strchr("vx", *flag))
            statement_error(said, NULL, "pqact has no flag -%c", *flag);
    }
    return word;
}

void pqact_apply(statement *said, const field *options, config_line *line)
{
    char *data = ldm_path(said, said->home ? said->home->data : "var/data");
    if (said->home || access(data, F_OK) == 0)
        apply_flag(said, options, line, 'd', data);
    free(data);
    line->rules.ldm_words = said->home && said->home->ldm_words;

    char **words = command_split(said->words[1].text);
    const char *file = NULL;
    for (char **word = words ? words + 1 : NULL; word && *word; word++) {
        if (**word == '-')
            word = apply_flags(said, options, line, word);
        else if (file)
            statement_error(said, NULL, "pqact takes one rule file, and \"%s\" is a second", *word);
        else
            file = *word;
    }
    line->rules.file = ldm_path(said, file ? file : said->home ? said->home->rules : "pqact.conf");
    command_free(words);
}
