#include "product/feed.h"

#include "base/error.h"
#include "base/text.h"
#include "product/feed_ldm.h"

#include <ctype.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

enum { DEPTH_MAX = 16 };

/* Whether the set has `name` or, with `below`, the names under it that no term mentions. The
 * longest term that applies decides. */
static bool has_name(const feed_set *set, const char *name, bool below)
{
    bool answer = set->others;
    size_t longest = 0;
    for (const struct feed_term *term = set->names; term < set->names + set->count; term++) {
        size_t length = strlen(term->name);
        if (length <= longest || strncmp(name, term->name, length) != 0)
            continue;
        if (name[length] == '\0')
            return below ? term->below : term->itself;
        if (name[length] == '.') {
            answer = term->below;
            longest = length;
        }
    }
    return answer;
}

bool feed_set_has(const feed_set *set, const pq_info *info)
{
    if (info->feed && *info->feed)
        return has_name(set, info->feed, false);
    return info->feed_mask ? (set->mask & info->feed_mask) != 0 : set->mask == FEED_ANY;
}

/* Whether some feed is in `a`, and is (`in_b`) or is not in `b`. Two sets can differ only at the
 * names that their terms mention, below those, and elsewhere. */
static bool exists(const feed_set *a, const feed_set *b, bool in_b)
{
    if ((a->mask & (in_b ? b->mask : ~b->mask)) || (a->others && b->others == in_b))
        return true;
    for (unsigned i = 0; i < a->count + b->count; i++) {
        const char *name = i < a->count ? a->names[i].name : b->names[i - a->count].name;
        for (int below = !strchr(name, '.'); below <= 1; below++)
            if (has_name(a, name, below) && has_name(b, name, below) == in_b)
                return true;
    }
    return false;
}

bool feed_sets_overlap(const feed_set *a, const feed_set *b)
{
    return exists(a, b, true);
}

bool feed_set_covers(const feed_set *whole, const feed_set *part)
{
    return !exists(part, whole, false);
}

static void complement(feed_set *set)
{
    set->mask = ~set->mask;
    set->others = !set->others;
    for (unsigned i = 0; i < set->count; i++) {
        set->names[i].itself = !set->names[i].itself;
        set->names[i].below = !set->names[i].below;
    }
}

static pq_status unite(feed_set *set, const feed_set *with, pq_error *error)
{
    feed_set both = {.mask = set->mask | with->mask, .others = set->others || with->others};
    for (unsigned i = 0; i < set->count + with->count; i++) {
        struct feed_term term = i < set->count ? set->names[i] : with->names[i - set->count];
        unsigned at = 0;
        while (at < both.count && strcmp(both.names[at].name, term.name) != 0)
            at++;
        if (at == FEED_SET_NAMES)
            return error_set(error, PQ_INVALID, "more than %d dotted feeds in one expression",
                             FEED_SET_NAMES);
        term.itself = has_name(set, term.name, false) || has_name(with, term.name, false);
        term.below = has_name(set, term.name, true) || has_name(with, term.name, true);
        both.names[at] = term;
        both.count += at == both.count;
    }
    *set = both;
    return PQ_OK;
}

static bool is_dotted_words(const char *name)
{
    for (size_t length; (length = strspn(name, NAME_LETTERS)) > 0; name += length + 1)
        if (name[length] != '.')
            return name[length] == '\0';
    return false;
}

bool feed_name_is_valid(const char *name)
{
    return strchr(name, '.') && is_dotted_words(name) && strlen(name) <= PQ_FEED_MAX;
}

typedef struct parser {
    const char *text, *at;
    pq_error *error;
} parser;

static char peek(parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    return *p->at;
}

static pq_status unexpected(parser *p, const char *wanted)
{
    if (!peek(p))
        return error_set(p->error, PQ_INVALID, "bad feed expression \"%.200s\": %s is missing",
                         p->text, wanted);
    return error_set(p->error, PQ_INVALID,
                     "bad feed expression \"%.200s\": expected %s at \"%.40s\"", p->text, wanted,
                     p->at);
}

static pq_status parse_dotted(char *word, feed_set *set, pq_error *error)
{
    size_t length = strlen(word);
    struct feed_term *term = &set->names[set->count++];
    for (size_t i = 0; i <= length; i++)
        term->name[i] = (char)tolower((unsigned char)word[i]);
    term->itself = true;
    term->below = length > 2 && strcmp(word + length - 2, ".*") == 0;
    if (term->below)
        term->name[length - 2] = '\0';
    if (!is_dotted_words(term->name))
        return error_set(error, PQ_INVALID,
                         "bad feed \"%s\": use letters, digits and _ between dots, and .* only at "
                         "the end (ANY selects everything)",
                         word);
    return PQ_OK;
}

static pq_status parse_word(parser *p, feed_set *set)
{
    size_t length = strspn(p->at, NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ.*");
    if (length == 0)
        return unexpected(p, "a feed name");
    if (length > PQ_FEED_MAX)
        return error_set(p->error, PQ_INVALID, "a feed name is longer than %d bytes", PQ_FEED_MAX);
    char word[PQ_FEED_MAX + 1];
    text_copy(word, length + 1, p->at);
    p->at += length;
    *set = (feed_set){0};
    if (strpbrk(word, ".*"))
        return parse_dotted(word, set, p->error);
    if (!ldm_feed_find(word, &set->mask))
        return error_set(p->error, PQ_INVALID,
                         "unknown feed \"%s\" (did you mean %s?); a feed of your own needs a dot",
                         word, ldm_feed_nearest(word));
    set->others = set->mask == FEED_ANY;
    return PQ_OK;
}

static pq_status parse_union(parser *p, feed_set *set, int depth);

static pq_status parse_operand(parser *p, feed_set *set, int depth)
{
    bool negated = false;
    for (; peek(p) == '~'; p->at++)
        negated = !negated;
    pq_status status;
    if (*p->at == '(') {
        p->at++;
        status = parse_union(p, set, depth + 1);
        if (status == PQ_OK && peek(p) != ')')
            return unexpected(p, "\")\"");
        p->at++;
    } else {
        status = parse_word(p, set);
    }
    if (status == PQ_OK && negated)
        complement(set);
    return status;
}

static pq_status parse_difference(parser *p, feed_set *set, int depth)
{
    pq_status status = parse_operand(p, set, depth);
    while (status == PQ_OK && peek(p) == '-') {
        p->at++;
        feed_set without;
        status = parse_operand(p, &without, depth);
        if (status != PQ_OK)
            break;
        complement(set);
        status = unite(set, &without, p->error);
        complement(set);
    }
    return status;
}

static pq_status parse_union(parser *p, feed_set *set, int depth)
{
    if (depth > DEPTH_MAX)
        return error_set(p->error, PQ_INVALID, "a feed expression nests deeper than %d", DEPTH_MAX);
    pq_status status = parse_difference(p, set, depth);
    while (status == PQ_OK && (peek(p) == '|' || *p->at == '+')) {
        p->at++;
        feed_set with;
        status = parse_difference(p, &with, depth);
        if (status == PQ_OK)
            status = unite(set, &with, p->error);
    }
    return status;
}

pq_status feed_set_parse(const char *text, feed_set *set, pq_error *error)
{
    parser p = {text, text, error};
    pq_status status = parse_union(&p, set, 0);
    return status == PQ_OK && peek(&p) ? unexpected(&p, "|, + or -") : status;
}

pq_status feed_parse(const char *text, feed_name *feed, pq_error *error)
{
    feed_set set;
    pq_status status = feed_set_parse(text, &set, error);
    if (status != PQ_OK)
        return status;
    *feed = (feed_name){.mask = set.mask};
    if (set.count == 0 && set.mask)
        return PQ_OK;
    if (set.count != 1 || set.mask || set.names[0].below || !set.names[0].itself)
        return error_set(error, PQ_INVALID,
                         "\"%s\" cannot be a product's feed: give one dotted name, or LDM's names",
                         text);
    text_copy(feed->name, sizeof feed->name, set.names[0].name);
    return PQ_OK;
}

feed_text feed_show(const pq_info *info)
{
    if (!info->feed || !*info->feed)
        return feed_show_mask(info->feed_mask);
    feed_text out;
    text_copy(out.text, sizeof out.text, info->feed);
    return out;
}
