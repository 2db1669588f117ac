/* All literals share a trie, which is walked from each byte of the id. A pattern is woken by the
 * rarest of its clauses, and is a candidate if the same walk also met the others. */
#include "relay/rules/match/prefilter.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdlib.h>

typedef struct numbers {
    uint32_t *items;
    size_t count, capacity;
} numbers;

/* Node 0 is the root, so 0 also stands for "none". Only a literal's last node has content. */
typedef struct node {
    uint32_t uses; /* clauses that name the literal */
    uint64_t seen; /* the last run that met it */
    numbers wakes; /* patterns */
} node;

/* Edges are in a hash table of their own, which is small enough to stay in the cache. */
typedef struct edge {
    uint32_t from, to;
    uint8_t byte;
    bool ends, goes_on; /* a literal, at `to` */
} edge;

struct prefilter {
    node *nodes;
    edge roots[256], *edges; /* at most half full */
    size_t node_count, edge_capacity;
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

/* Where the edge is, or belongs. */
static edge *find_edge(prefilter *filter, uint32_t from, uint8_t byte)
{
    if (from == 0)
        return &filter->roots[byte];
    for (size_t at = ((uint64_t)from << 8 | byte) * UINT64_C(0x9e3779b97f4a7c15) >> 32;; at++) {
        edge *one = &filter->edges[at & (filter->edge_capacity - 1)];
        if (!one->to || (one->from == from && one->byte == byte))
            return one;
    }
}

static void grow(prefilter *filter)
{
    edge *old = filter->edges;
    size_t count = filter->edge_capacity;
    filter->edge_capacity = MAX(2 * count, 4);
    filter->edges = must_alloc(filter->edge_capacity, sizeof(edge));
    filter->nodes = must_resize(filter->nodes, filter->edge_capacity / 2, sizeof(node));
    for (size_t i = 0; i < count; i++)
        if (old[i].to)
            *find_edge(filter, old[i].from, old[i].byte) = old[i];
    free(old);
}

static uint32_t insert(prefilter *filter, const literal *text)
{
    uint32_t at = 0;
    for (unsigned i = 0; i < text->size; i++) {
        if (filter->node_count == filter->edge_capacity / 2)
            grow(filter);
        edge *next = find_edge(filter, at, text->bytes[i]);
        if (!next->to) {
            *next =
                (edge){.from = at, .to = (uint32_t)filter->node_count++, .byte = text->bytes[i]};
            filter->nodes[next->to] = (node){0};
        }
        *(i + 1 == text->size ? &next->ends : &next->goes_on) = true;
        at = next->to;
    }
    return at;
}

prefilter *prefilter_new(void)
{
    prefilter *filter = must_alloc(1, sizeof *filter);
    grow(filter);
    filter->nodes[filter->node_count++] = (node){0};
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

static void walk(prefilter *filter, const edge *at, const uint8_t *rest)
{
    for (;; at = find_edge(filter, at->to, *rest++)) {
        node *here = &filter->nodes[at->to];
        if (at->ends && here->seen != filter->run) {
            for (size_t i = 0; i < here->wakes.count; i++)
                set_bit(filter->woken, here->wakes.items[i]);
            here->seen = filter->run;
        }
        if (!at->goes_on || !*rest)
            return;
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
    walk(filter, &filter->roots[LITERAL_START], (const uint8_t *)id);
    for (const uint8_t *at = (const uint8_t *)id; *at; at++)
        walk(filter, &filter->roots[*at], at + 1);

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
    free(filter->edges);
    free(filter->needs.items);
    free(filter->starts.items);
    free(filter->candidates.items);
    free(filter->woken);
    free(filter->always);
    free(filter);
}
