/* Sorts a statement's words into operands and options. */
#include "relay/config/options.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/config/bucket.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const field *field_find(const field *list, const char *name)
{
    for (; list && list->name; list++)
        if (strcasecmp(list->name, name) == 0)
            return list;
    return NULL;
}

static void complain_of_option(const syntax *form, statement *said, const statement_word *word)
{
    char known[256] = "";
    for (const field *option = form->options; option && option->name; option++) {
        if (text_distance(option->name, word->key) <= 1 + (strlen(option->name) > 4)) {
            statement_error(said, word, "unknown option \"%s\" (did you mean %s=?)", word->key,
                            option->name);
            return;
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, " %s=", option->name);
    }
    statement_error(said, word, "unknown option \"%s\" (%s takes%s)", word->key, form->keyword,
                    *known ? known : " none");
}

static void set_field(statement *said, const statement_word *word, const field *which,
                      const char *text, void *target)
{
    pq_error error;
    if (field_set(which, text, said->folder, target, &error) == PQ_OK)
        return;
    if (word->key)
        statement_error(said, word, "%s=: %s", which->name, error.message);
    else
        statement_error(said, word, "%s", error.message);
}

/* LDM reads no meaning into this word. Anything unusual there is probably a mistyped option. */
static void check_ignored_word(statement *said, const statement_word *word)
{
    if (strcasecmp(word->text, "primary") != 0 && strcasecmp(word->text, "alternate") != 0 &&
        strcasecmp(word->text, "secondary") != 0 && !isdigit((unsigned char)word->text[0]))
        statement_warning(said, word, "\"%s\" is ignored; an option is written key=value",
                          word->text);
}

static void note_field(FILE *canonical, const statement *said, const field *which, const char *text)
{
    bool relative =
        (which->type == FIELD_PATH || (which->type == FIELD_ARCHIVE && !bucket_is_meant(text))) &&
        text[0] != '/';
    if (which->type != FIELD_IGNORED)
        fprintf(canonical, "\n%s=%s%s%s", which->name, relative ? said->folder : "",
                relative ? "/" : "", text);
}

static void take_operand(statement *said, const statement_word *word, const field *operand,
                         void *target, FILE *canonical)
{
    char *text = word->key ? must_format("%s=%s", word->key, word->text) : must_copy(word->text);
    if (operand->type == FIELD_IGNORED)
        check_ignored_word(said, word);
    set_field(said, word, operand, text, target);
    note_field(canonical, said, operand, text);
    free(text);
}

/* Sets given[i] to the word for option i. Returns the number of operands. */
static size_t sort_words(const syntax *form, statement *said, const statement_word **operands,
                         const statement_word **given)
{
    size_t count = 0;
    for (size_t i = 1; i < said->count; i++) {
        const statement_word *word = &said->words[i];
        const field *option = word->key ? field_find(form->options, word->key) : NULL;
        if (option && given[option - form->options])
            statement_error(said, word, "%s= is given twice", option->name);
        else if (option)
            given[option - form->options] = word;
        else if (word->key && count >= form->required)
            complain_of_option(form, said, word);
        else
            operands[count++] = word;
    }
    return count;
}

static bool check_operand_count(const syntax *form, statement *said,
                                const statement_word **operands, size_t count)
{
    size_t most = 0;
    while (form->operands[most].name)
        most++;
    if (count < form->required)
        statement_error(said, NULL, "too few words: write %s %s", form->keyword, form->usage);
    else if (count > most)
        statement_error(said, operands[most],
                        "unexpected \"%s\": write %s %s, with double quotes around blanks",
                        operands[most]->text, form->keyword, form->usage);
    return count >= form->required && count <= most;
}

char *syntax_apply(const syntax *form, statement *said, void *target)
{
    const statement_word *operands[STATEMENT_WORDS], *given[STATEMENT_WORDS] = {0};
    size_t count = sort_words(form, said, operands, given), size;
    char *text = NULL;
    FILE *canonical = open_memstream(&text, &size);
    if (!canonical)
        abort();

    fputs(form->keyword, canonical);
    if (check_operand_count(form, said, operands, count))
        for (size_t i = 0; i < count; i++)
            take_operand(said, operands[i], &form->operands[i], target, canonical);
    for (size_t i = 0; i < STATEMENT_WORDS; i++) {
        if (given[i]) {
            set_field(said, given[i], &form->options[i], given[i]->text, target);
            note_field(canonical, said, &form->options[i], given[i]->text);
        }
    }
    fclose(canonical);
    return text;
}
