#include "relay/rules/guard.h"

#include "base/bytes.h"

#include <ctype.h>

#define CLIMBS "the id would lead out of the rule's folder with \"..\""

bool guard_has_capture(const words *expanded, const char *word)
{
    return memchr(words_flags(expanded, word), BYTE_CAPTURED, strlen(word));
}

/* Whether the id has a hand in a ".." component. Within a command's argument a path may begin or
 * end anywhere (--out=PATH, a script), so there the edges of a capture bound a component too. */
static bool climbs(const words *expanded, const char *word, bool embedded)
{
    const uint8_t *flags = words_flags(expanded, word);
    for (const char *dots = word; (dots = strstr(dots, "..")); dots++) {
        const uint8_t *flag = flags + (dots - word);
        bool first = dots == word;
        bool opens = first || dots[-1] == '/' ||
                     (embedded && flag[-1] != BYTE_CAPTURED && flag[0] == BYTE_CAPTURED);
        bool closes = !dots[2] || dots[2] == '/' || (embedded && flag[2] == BYTE_AFTER_CAPTURE);
        if (opens && closes && ((!first && flag[-1]) || flag[0] || flag[1] || flag[2]))
            return true;
    }
    return false;
}

const char *guard_path(const words *expanded, const char **path)
{
    if (climbs(expanded, *path, false))
        return CLIMBS;
    if (words_flags(expanded, *path)[0])
        *path += strspn(*path, "/");
    return **path ? NULL : "the path is empty";
}

static bool is_among(const char *word, const char *const *names, size_t count)
{
    const char *slash = strrchr(word, '/');
    for (size_t i = 0; i < count; i++)
        if (strcmp(slash ? slash + 1 : word, names[i]) == 0)
            return true;
    return false;
}

static bool is_shell(const char *word)
{
    static const char *const shells[] = {"sh",   "ash", "bash", "dash", "ksh",  "ksh93",
                                         "mksh", "zsh", "csh",  "tcsh", "fish", "rbash"};
    return is_among(word, shells, COUNT_OF(shells));
}

/* These hand their -c to a shell, and take it after their operands too. */
static bool is_shell_wrapper(const char *word)
{
    static const char *const wrappers[] = {"su", "runuser", "flock", "sg", "script"};
    return is_among(word, wrappers, COUNT_OF(wrappers));
}

/* Looks through the words that follow a shell's name. An option that the id begins counts as the
 * script, since it could be -c itself. */
static const char *script_among(const words *expanded, char *const *rest, bool past_operands)
{
    bool wanted = false;
    for (; *rest; rest++) {
        const char *word = *rest;
        bool option = word[0] == '-' || word[0] == '+';
        if (option ? guard_has_capture(expanded, word) : wanted)
            return word;
        if (!option && !past_operands)
            return NULL;
        if (!option)
            continue;
        bool letters = word[1] != '-';
        wanted |= letters ? strchr(word, 'c') != NULL : strcmp(word, "--command") == 0;
        if (rest[1] && !past_operands &&
            (letters ? strpbrk(word, "oO") != NULL : strstr(word, "file") != NULL))
            rest++; /* the value of -o or --rcfile */
    }
    return NULL;
}

const char *guard_find_script(const words *expanded, char *const *command)
{
    for (; *command; command++) {
        bool wrapper = is_shell_wrapper(*command);
        const char *script =
            wrapper || is_shell(*command) ? script_among(expanded, command + 1, wrapper) : NULL;
        if (script)
            return script;
    }
    return NULL;
}

/* A blank is syntax too, unless the script has it in single quotes or splitting was asked for. */
static bool has_shell_syntax(const words *expanded, const char *script, bool ldm_words)
{
    const uint8_t *flags = words_flags(expanded, script);
    if (flags[0] == BYTE_CAPTURED || script[0] == '-' || script[0] == '+')
        return true;
    bool quoted = false;
    for (size_t i = 0; script[i]; i++) {
        uint8_t c = (uint8_t)script[i];
        if (flags[i] != BYTE_CAPTURED)
            quoted ^= c == '\'' && (quoted || i == 0 || script[i - 1] != '\\');
        else if (c == ' ' ? !quoted && !ldm_words
                          : !isalnum(c) && c < 0x80 && !strchr("_.,:+@%/=-", c))
            return true;
    }
    return false;
}

const char *guard_command(const words *expanded, char *const *command, bool ldm_words)
{
    if (words_flags(expanded, command[0])[0])
        return "the id would choose the program: start the command with a folder or a name";
    for (char *const *word = command; *word; word++)
        if (climbs(expanded, *word, true))
            return CLIMBS;
    const char *script = guard_find_script(expanded, command);
    if (script && has_shell_syntax(expanded, script, ldm_words))
        return "the id would put shell syntax into a -c script: use $PQ_ID there, or pass the "
               "text as an argument after the script";
    return NULL;
}
