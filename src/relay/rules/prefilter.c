/* All literals share a trie, which is walked from each byte of the id. A pattern is woken by the
 * rarest of its clauses, and is a candidate if the same walk also met the others. */
#include "relay/rules/prefilter.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdlib.h>

typedef struct numbers {
    uint32_t *items;
    size_t count, capacity;
} numbers;

/* Node 0 is the root, so 0 also stands for "none". */
typedef struct node {
    uint32_t child, sibling;
    uint32_t uses; /* clauses that name the literal ending here */
    uint8_t byte;
    uint64_t bytes_below; /* a bit for each child's byte, modulo 64: most steps lead nowhere */
    uint64_t seen;        /* the last run that met it */
    numbers wakes;        /* patterns */
} node;

struct prefilter {
    node *nodes;
    size_t node_count, node_capacity;
    uint32_t roots[256];
    numbers needs;  /* for each pattern its clauses, then 0; a clause is its nodes, then 0 */
    numbers starts; /* where each pattern's needs begin */
    numbers candidates;
    uint64_t *woken, *always; /* a bit for each pattern */
    size_t words;
    uint64_t run;
};

static void push(numbers *list, size_t number)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 2;
        list->items = must_resize(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->count++] = (uint32_t)number;
}

static void set_bit(uint64_t *bits, size_t number)
{
    bits[number / 64] |= UINT64_C(1) << number % 64;
}

static uint32_t new_node(prefilter *filter, uint8_t byte)
{
    if (filter->node_count == filter->node_capacity) {
        filter->node_capacity = 2 * filter->node_capacity + 64;
        filter->nodes = must_resize(filter->nodes, filter->node_capacity, sizeof(node));
    }
    filter->nodes[filter->node_count] = (node){.byte = byte};
    return (uint32_t)filter->node_count++;
}

static uint32_t step(const prefilter *filter, uint32_t from, uint8_t byte)
{
    if (from == 0)
        return filter->roots[byte];
    if (!(filter->nodes[from].bytes_below >> byte % 64 & 1))
        return 0;
    uint32_t to = filter->nodes[from].child;
    while (to && filter->nodes[to].byte != byte)
        to = filter->nodes[to].sibling;
    return to;
}

static uint32_t insert(prefilter *filter, const literal *text)
{
    uint32_t at = 0;
    for (unsigned i = 0; i < text->size; i++) {
        uint32_t next = step(filter, at, text->bytes[i]);
        if (!next) {
            next = new_node(filter, text->bytes[i]);
            uint32_t *link = at ? &filter->nodes[at].child : &filter->roots[text->bytes[i]];
            filter->nodes[next].sibling = *link;
            *link = next;
            filter->nodes[at].bytes_below |= UINT64_C(1) << text->bytes[i] % 64;
        }
        at = next;
    }
    return at;
}

prefilter *prefilter_new(void)
{
    prefilter *filter = must_alloc(1, sizeof *filter);
    new_node(filter, 0);
    return filter;
}

void prefilter_add(prefilter *filter, const survey *surveyed)
{
    /* A short literal turns up by chance, so it counts as a much used one. */
    static const uint32_t weights[] = {0, 64, 8, 2, 1};
    push(&filter->starts, filter->needs.count);
    for (size_t i = 0; i < surveyed->count; i++) {
        for (unsigned j = 0; j < surveyed->clauses[i].count; j++) {
            const literal *text = &surveyed->clauses[i].choices[j];
            uint32_t end = insert(filter, text);
            filter->nodes[end].uses += weights[MIN(text->size, COUNT_OF(weights) - 1)];
            push(&filter->needs, end);
        }
        push(&filter->needs, 0);
    }
    push(&filter->needs, 0);
}

/* NULL if the pattern has no clause. */
static const uint32_t *rarest_clause(const prefilter *filter, size_t pattern)
{
    const uint32_t *rarest = NULL;
    uint64_t least = UINT64_MAX;
    for (const uint32_t *at = filter->needs.items + filter->starts.items[pattern]; *at; at++) {
        const uint32_t *start = at;
        uint64_t uses = 0;
        for (; *at; at++)
            uses += filter->nodes[*at].uses;
        if (uses < least) {
            least = uses;
            rarest = start;
        }
    }
    return rarest;
}

void prefilter_seal(prefilter *filter)
{
    filter->words = filter->starts.count / 64 + 1;
    filter->woken = must_alloc(filter->words, sizeof(uint64_t));
    filter->always = must_alloc(filter->words, sizeof(uint64_t));
    for (size_t pattern = 0; pattern < filter->starts.count; pattern++) {
        const uint32_t *key = rarest_clause(filter, pattern);
        if (!key)
            set_bit(filter->always, pattern);
        for (; key && *key; key++)
            push(&filter->nodes[*key].wakes, pattern);
    }
}

static void walk(prefilter *filter, uint32_t at, const uint8_t *rest)
{
    while (at) {
        node *here = &filter->nodes[at];
        if (here->seen != filter->run)
            for (size_t i = 0; i < here->wakes.count; i++)
                set_bit(filter->woken, here->wakes.items[i]);
        here->seen = filter->run;
        at = *rest ? step(filter, at, *rest++) : 0;
    }
}

static bool needs_are_met(const prefilter *filter, size_t pattern)
{
    for (const uint32_t *at = filter->needs.items + filter->starts.items[pattern]; *at; at++) {
        bool met = false;
        for (; *at; at++)
            met |= filter->nodes[*at].seen == filter->run;
        if (!met)
            return false;
    }
    return true;
}

size_t prefilter_run(prefilter *filter, const char *id, const uint32_t **candidates)
{
    filter->run++;
    memcpy(filter->woken, filter->always, filter->words * sizeof(uint64_t));
    walk(filter, filter->roots[LITERAL_START], (const uint8_t *)id);
    for (const uint8_t *at = (const uint8_t *)id; *at; at++)
        walk(filter, filter->roots[*at], at + 1);

    filter->candidates.count = 0;
    for (size_t word = 0; word < filter->words; word++) {
        for (uint64_t bits = filter->woken[word]; bits; bits &= bits - 1) {
            size_t pattern = word * 64 + (size_t)__builtin_ctzll(bits);
            if (needs_are_met(filter, pattern))
                push(&filter->candidates, pattern);
        }
    }
    *candidates = filter->candidates.items;
    return filter->candidates.count;
}

void prefilter_free(prefilter *filter)
{
    for (size_t i = 0; i < filter->node_count; i++)
        free(filter->nodes[i].wakes.items);
    free(filter->nodes);
    free(filter->needs.items);
    free(filter->starts.items);
    free(filter->candidates.items);
    free(filter->woken);
    free(filter->always);
    free(filter);
}
