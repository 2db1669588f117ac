/* Each part of a pattern either knows all the strings that it can match, or has pushed the clauses
 * that it needs. */
#include "relay/rules/match/literals.h"

#include "base/alloc.h"
#include "base/bytes.h"

enum {
    CLASS_MAX = 6,    /* a wider bracket expression filters too little to be worth listing */
    PRODUCT_MAX = 16, /* strings that two neighbouring choices may multiply into */
};

static bool list(survey *s, const pattern_node *node, clause *strings);

static void set_empty(clause *strings)
{
    strings->count = 1;
    strings->choices[0].size = 0;
}

static unsigned shortest(const clause *strings)
{
    unsigned size = LITERAL_MAX;
    for (unsigned i = 0; i < strings->count; i++)
        size = MIN(size, strings->choices[i].size);
    return size;
}

static void require(survey *s, const clause *strings)
{
    if (shortest(strings) == 0)
        return;
    if (s->count == s->capacity) {
        s->capacity = 2 * s->capacity + 4;
        s->clauses = must_resize(s->clauses, s->capacity, sizeof(clause));
    }
    s->clauses[s->count++] = *strings;
}

static bool unite(clause *into, const clause *more)
{
    if (into->count + more->count > CLAUSE_MAX)
        return false;
    memcpy(into->choices + into->count, more->choices, more->count * sizeof(literal));
    into->count += more->count;
    return true;
}

/* Follows each string of `run` with each of `next`, if the result is small enough. */
static bool extend(clause *run, const clause *next)
{
    if (run->count > 1 && next->count > 1 && run->count * next->count > PRODUCT_MAX)
        return false;
    clause joined;
    joined.count = 0;
    for (unsigned i = 0; i < run->count; i++) {
        for (unsigned j = 0; j < next->count; j++) {
            literal both = run->choices[i];
            const literal *tail = &next->choices[j];
            if (both.size + tail->size > LITERAL_MAX ||
                (both.size && tail->size && tail->bytes[0] == LITERAL_START))
                return false;
            memcpy(both.bytes + both.size, tail->bytes, tail->size);
            both.size = (uint8_t)(both.size + tail->size);
            joined.choices[joined.count++] = both;
        }
    }
    run->count = 0;
    return unite(run, &joined);
}

static bool list_bytes(const byte_set *set, clause *strings)
{
    strings->count = 0;
    for (unsigned byte = 1; byte < 256 && strings->count <= CLASS_MAX; byte++)
        if (byte_set_has(set, byte))
            strings->choices[strings->count++] = (literal){1, {(uint8_t)byte}};
    return strings->count > 0 && strings->count <= CLASS_MAX;
}

static bool list_repeat(survey *s, const pattern_node *repeat, clause *strings)
{
    size_t before = s->count;
    bool exact = list(s, repeat->child, strings);
    if (repeat->least == 0)
        s->count = before;
    else if (exact)
        require(s, strings);
    if (!exact || repeat->least || repeat->most != 1 || strings->count == CLAUSE_MAX)
        return false;
    strings->choices[strings->count++].size = 0;
    return true;
}

static bool list_branch(survey *s, const pattern_node *branch, clause *run)
{
    bool exact = true;
    set_empty(run);
    for (const pattern_node *piece = branch->child; piece; piece = piece->next) {
        clause next;
        bool listed = list(s, piece, &next);
        if (listed && extend(run, &next))
            continue;
        require(s, run);
        exact = false;
        if (listed)
            *run = next;
        else
            set_empty(run);
    }
    if (!exact)
        require(s, run);
    return exact;
}

/* Takes back the clauses pushed since `first`, and keeps the most telling one in *best. */
static void keep_best(survey *s, size_t first, clause *best)
{
    set_empty(best);
    for (size_t i = first; i < s->count; i++)
        if (shortest(&s->clauses[i]) > shortest(best))
            *best = s->clauses[i];
    s->count = first;
}

static bool list_choice(survey *s, const pattern_node *group, clause *strings)
{
    size_t first = s->count;
    bool exact = true, fits = true;
    strings->count = 0;
    for (const pattern_node *branch = group->child; branch; branch = branch->next) {
        clause one;
        if (!list_branch(s, branch, &one)) {
            keep_best(s, first, &one);
            exact = false;
        }
        fits = fits && unite(strings, &one);
    }
    if (fits && !exact)
        require(s, strings);
    return fits && exact;
}

/* Returns whether *strings has all that the node can match. */
static bool list(survey *s, const pattern_node *node, clause *strings)
{
    switch (node->kind) {
    case NODE_BYTE:
        return list_bytes(&node->bytes, strings);
    case NODE_ANCHOR:
        strings->count = 1;
        strings->choices[0] = (literal){node->value == '^', {LITERAL_START}};
        return true;
    case NODE_REPEAT:
        return list_repeat(s, node, strings);
    case NODE_GROUP:
        return node->child->next ? list_choice(s, node, strings)
                                 : list_branch(s, node->child, strings);
    default:
        return false;
    }
}

survey survey_pattern(const pattern_tree *tree)
{
    survey s = {0};
    clause whole;
    if (list(&s, tree->nodes, &whole))
        require(&s, &whole);
    return s;
}
