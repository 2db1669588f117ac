#include "relay/config/statement.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\f\v"

static void report(statement *said, const statement_word *word, bool error, const char *format,
                   va_list arguments)
{
    found_either(said->found, error, said->file, (word ? word : said->words)->line, format,
                 arguments);
}

void statement_error(statement *said, const statement_word *word, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(said, word, true, format, arguments);
    va_end(arguments);
    said->broken = true;
}

void statement_warning(statement *said, const statement_word *word, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(said, word, false, format, arguments);
    va_end(arguments);
}

static size_t key_length(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || (length && strspn(text + length, "-_")))
        length++;
    return text[length] == '=' ? length : 0;
}

/* Unquotes in place. Returns what follows the closing quote, or NULL if there is none. */
static char *unquote(char *text)
{
    char *to = text, *from = text + 1;
    for (; *from != '"'; from++) {
        if (!*from)
            return NULL;
        if (from[0] == '\\' && (from[1] == '"' || from[1] == '\\'))
            from++;
        *to++ = *from;
    }
    *to = '\0';
    return from + 1;
}

/* Word processors and web pages put these in, and they would quietly become part of a pattern. */
static void check_bare_word(statement *said, const statement_word *word)
{
    size_t length = strlen(word->text);
    if (strncmp(word->text, "\u201c", 3) == 0 || strncmp(word->text, "\u201d", 3) == 0 ||
        strncmp(word->text, "\u201e", 3) == 0 || strncmp(word->text, "\u2018", 3) == 0)
        statement_error(said, word, "%s has typographic quotes: use plain \"", word->text);
    else if (strstr(word->text, "\u00a0"))
        statement_error(said, word, "\"%s\" has a no-break space: use a plain one", word->text);
    else if (length > 1 && word->text[0] == '\'' && word->text[length - 1] == '\'')
        statement_warning(said, word, "the single quotes in %s are part of the text: use \"",
                          word->text);
}

/* Returns the rest of the line, or NULL after an error. */
static char *take_word(statement *said, char *at, statement_word *word)
{
    size_t key = key_length(at);
    if (key) {
        at[key] = '\0';
        word->key = must_copy(at);
        at += key + 1;
    }
    word->quoted = *at == '"';
    if (!word->quoted) {
        size_t length = strcspn(at, BLANKS);
        word->text = must_format("%.*s", (int)length, at);
        check_bare_word(said, word);
        return at + length;
    }
    char *rest = unquote(at);
    word->text = must_copy(at);
    if (!rest)
        statement_error(said, word, "a double quote is not closed");
    else if (*rest && !strchr(BLANKS "#", *rest))
        statement_error(said, word, "a blank must follow \"%s\" (inside quotes, write \\\")", at);
    else
        return rest;
    return NULL;
}

void statement_add_line(statement *said, char *line, unsigned number)
{
    while (line && *(line += strspn(line, BLANKS)) && *line != '#') {
        if (said->count == STATEMENT_WORDS) {
            if (!said->broken)
                statement_error(said, NULL, "more than %d words", STATEMENT_WORDS);
            return;
        }
        statement_word *word = &said->words[said->count++];
        *word = (statement_word){.line = number};
        line = take_word(said, line, word);
    }
}

void statement_clear(statement *said)
{
    for (size_t i = 0; i < said->count; i++) {
        free(said->words[i].key);
        free(said->words[i].text);
    }
    said->count = 0;
    said->broken = false;
}
