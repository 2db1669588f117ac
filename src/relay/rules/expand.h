/* Turns a rule's arguments into words for one product: back-references, strftime, day-of-month
 * forms, (seq), then splitting. Each byte remembers whether it came from the id, and such a byte
 * is never read as syntax. */
#pragma once

#include <pqrelay/product.h>

#include <regex.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct token {
    enum { TOKEN_TEXT, TOKEN_GROUP, TOKEN_TIME } kind;
    const char *text; /* plain text, or one strftime conversion */
    size_t size;
    size_t group;
} token;

/* Takes the next piece of arguments that are not at their end. */
token read_token(const char **at);

enum {
    BYTE_CAPTURED = 1,      /* from the id */
    BYTE_AFTER_CAPTURE = 2, /* the rule's own, right after a capture, which may have been empty */
};

typedef struct flagged_text {
    char *bytes;
    uint8_t *flags;
    size_t size, capacity;
} flagged_text;

/* Start from zeros, and use it again and again. */
typedef struct words {
    char **list; /* ends with NULL; the words lie one after another in memory */
    size_t count;
    bool open_quote;       /* a double quote was never closed */
    const char *complaint; /* about a day-of-month form; or NULL */
    size_t capacity;
    flagged_text stages[3];
} words;

typedef struct captures {
    const regmatch_t *groups; /* in info->id; those past `count` are empty */
    size_t count;
    bool split; /* at their blanks, outside quotes, as LDM does */
} captures;

void words_expand(words *out, const char *arguments, const pq_info *info, const captures *taken);
void words_free(words *out);

/* The marks of a word's bytes, or of any tail of a word. The closing NUL has none set. */
const uint8_t *words_flags(const words *out, const char *word);
