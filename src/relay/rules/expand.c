#include "relay/rules/expand.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "relay/rules/dates.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DIGITS "0123456789"

enum { CONVERSION_MAX = 15, GROUP_MAX = 999999 };

/* The creation time, broken down only if a rule asks for it. */
typedef struct moment {
    time_t seconds;
    bool known;
    struct tm fields;
} moment;

static const struct tm *fields_of(moment *created)
{
    if (!created->known)
        gmtime_r(&created->seconds, &created->fields);
    created->known = true;
    return &created->fields;
}

static token take(const char **at, size_t size, token taken)
{
    *at += size;
    return taken;
}

static token read_backslash(const char **at)
{
    const char *text = *at;
    if (isdigit((uint8_t)text[1]))
        return take(at, 2, (token){.kind = TOKEN_GROUP, .group = (size_t)(text[1] - '0')});
    if (text[1] == '&' || text[1] == '\\')
        return take(at, 2, (token){.text = text + 1, .size = 1});
    size_t digits = text[1] == '(' ? strspn(text + 2, DIGITS) : 0;
    if (!digits || text[2 + digits] != ')')
        return take(at, 1, (token){.text = text, .size = 1});
    size_t group = strtoul(text + 2, NULL, 10);
    return take(at, digits + 3, (token){.kind = TOKEN_GROUP, .group = MIN(group, GROUP_MAX)});
}

static token read_percent(const char **at)
{
    const char *text = *at;
    size_t size = 1 + strspn(text + 1, "_-0^#");
    size += strspn(text + size, DIGITS);
    size += text[size] == 'E' || text[size] == 'O';
    if (size >= CONVERSION_MAX || !(isalpha((uint8_t)text[size]) || text[size] == '%'))
        return take(at, 1, (token){.text = text, .size = 1});
    return take(at, size + 1, (token){.kind = TOKEN_TIME, .text = text, .size = size + 1});
}

token read_token(const char **at)
{
    if (**at == '&')
        return take(at, 1, (token){.kind = TOKEN_GROUP});
    if (**at == '\\')
        return read_backslash(at);
    if (**at == '%')
        return read_percent(at);
    size_t size = strcspn(*at, "&\\%");
    return take(at, size, (token){.text = *at, .size = size});
}

/* Leaves room for a NUL after `more` bytes. */
static void reserve(flagged_text *text, size_t more)
{
    if (text->size + more < text->capacity)
        return;
    text->capacity = 2 * (text->size + more) + 256;
    text->bytes = must_resize(text->bytes, text->capacity, 1);
    text->flags = must_resize(text->flags, text->capacity, 1);
}

static void put(flagged_text *text, const char *bytes, size_t size, uint8_t flag)
{
    reserve(text, size);
    memcpy(text->bytes + text->size, bytes, size);
    memset(text->flags + text->size, flag, size);
    text->size += size;
    text->bytes[text->size] = '\0';
    text->flags[text->size] = 0;
}

static void restart(flagged_text *text)
{
    text->size = 0;
    put(text, "", 0, 0);
}

static void put_time(flagged_text *text, const token *conversion, moment *created)
{
    char format[CONVERSION_MAX + 1] = "", value[256];
    memcpy(format, conversion->text, conversion->size);
    size_t size = format[conversion->size - 1] == 's' /* strftime would apply the local zone */
                      ? (size_t)sprintf(value, "%jd", (intmax_t)created->seconds)
                      : strftime(value, sizeof value, format, fields_of(created));
    put(text, value, size, 0);
}

static void put_group(flagged_text *text, size_t number, const char *id, const captures *taken)
{
    if (number >= taken->count)
        return;
    regmatch_t group = taken->groups[number];
    if (group.rm_so >= 0 && group.rm_eo > group.rm_so)
        put(text, id + group.rm_so, (size_t)(group.rm_eo - group.rm_so), BYTE_CAPTURED);
}

static void substitute(flagged_text *text, const char *arguments, const char *id,
                       const captures *taken, moment *created)
{
    restart(text);
    bool after_capture = false;
    while (*arguments) {
        token next = read_token(&arguments);
        size_t start = text->size;
        if (next.kind == TOKEN_GROUP) {
            put_group(text, next.group, id, taken);
            after_capture = true;
            continue;
        }
        if (next.kind == TOKEN_TIME)
            put_time(text, &next, created);
        else
            put(text, next.text, next.size, 0);
        if (after_capture && text->size > start) {
            text->flags[start] = BYTE_AFTER_CAPTURE;
            after_capture = false;
        }
    }
}

static bool is_own(const flagged_text *text, size_t at, size_t size)
{
    return !memchr(text->flags + at, BYTE_CAPTURED, size);
}

/* Writes the value of the form that starts with the "(" at `at`, and returns the form's length;
 * 0 if there is none. Only a form's two digits may come from the id. */
static size_t put_form(words *out, size_t at, const pq_info *info, moment *created)
{
    const flagged_text *from = &out->stages[0];
    flagged_text *to = &out->stages[1];
    const char *form = from->bytes + at;
    char value[DATE_FIELD_MAX];
    if (strncmp(form, "(seq)", 5) == 0 && is_own(from, at, 5)) {
        put(to, value, (size_t)sprintf(value, "%" PRIu64, info->number), 0);
        return 5;
    }
    if (!isdigit((uint8_t)form[1]) || !isdigit((uint8_t)form[2]) || form[3] != ':')
        return 0;
    const char *selector = form + 4;
    size_t size = strcspn(selector, ")");
    if (!selector[size] || !is_own(from, at, 1) || !is_own(from, at + 3, size + 2))
        return 0;
    int day = (form[1] - '0') * 10 + form[2] - '0';
    if (day > 31) {
        out->complaint = "a (DD:...) form has a day of the month above 31";
        for (size_t i = 0; i < size; i++)
            put(to, &(char){(char)tolower((uint8_t)selector[i])}, 1, 0);
        return size + 5;
    }
    struct tm date = date_of_day(fields_of(created), day);
    if (date_field(&date, selector, size, value))
        put(to, value, strlen(value), 0);
    else
        out->complaint = "a (DD:...) form gives nothing unless it ends in yyyy, yy, mm, mmm, dd, "
                         "ddd or hh";
    return size + 5;
}

static void resolve_forms(words *out, const pq_info *info, moment *created)
{
    const flagged_text *from = &out->stages[0];
    flagged_text *to = &out->stages[1];
    restart(to);
    for (size_t at = 0; at < from->size;) {
        size_t size = from->bytes[at] == '(' ? put_form(out, at, info, created) : 0;
        if (!size) {
            size = 1 + strcspn(from->bytes + at + 1, "(");
            put(to, from->bytes + at, size, 0);
            memcpy(to->flags + to->size - size, from->flags + at, size);
        }
        at += size;
    }
}

static void split(words *out, const flagged_text *from, bool split_captures)
{
    flagged_text *to = &out->stages[2];
    to->size = out->count = 0;
    reserve(to, from->size);
    if (out->capacity < from->size / 2 + 2) {
        out->capacity = from->size + 2;
        out->list = must_resize(out->list, out->capacity, sizeof *out->list);
    }
    bool quoted = false;
    for (size_t at = 0, start = 0; at <= from->size; at++) {
        char c = from->bytes[at];
        bool own = from->flags[at] != BYTE_CAPTURED;
        bool quote = c == '"' && own;
        bool blank = (c == ' ' || c == '\t') && !quoted && (own || split_captures);
        quoted ^= quote;
        if (c && !quote && !blank) {
            to->bytes[to->size] = c;
            to->flags[to->size++] = from->flags[at];
        } else if (to->size > start) {
            out->list[out->count++] = to->bytes + start;
            to->bytes[to->size] = '\0';
            to->flags[to->size++] = 0;
            start = to->size;
        }
    }
    out->list[out->count] = NULL;
    out->open_quote = quoted;
}

void words_expand(words *out, const char *arguments, const pq_info *info, const captures *taken)
{
    moment created = {.seconds = info->created / SECOND - (info->created % SECOND < 0)};
    out->complaint = NULL;
    substitute(&out->stages[0], arguments, info->id, taken, &created);
    resolve_forms(out, info, &created);
    split(out, &out->stages[1], taken->split);
}

const uint8_t *words_flags(const words *out, const char *word)
{
    return out->stages[2].flags + (word - out->stages[2].bytes);
}

void words_free(words *out)
{
    for (size_t i = 0; i < COUNT_OF(out->stages); i++) {
        free(out->stages[i].bytes);
        free(out->stages[i].flags);
    }
    free(out->list);
}
