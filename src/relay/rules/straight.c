#include "relay/rules/straight.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/rules/bracket.h"

#include <ctype.h>
#include <stdlib.h>

enum { STEPS_MAX = 128, SETS_MAX = 32, UNLIMITED = UINT8_MAX };

typedef struct byte_set {
    uint64_t bits[4];
} byte_set;

typedef struct step {
    enum __attribute__((packed)) { STEP_BYTE, STEP_ANY, STEP_SET, STEP_OPEN, STEP_CLOSE } kind;
    uint8_t value; /* the byte, or the number of the set or group */
    uint8_t least, most;
} step;

struct straight {
    bool at_start, at_end;
    unsigned count;
    const byte_set *sets;
    const step *steps;
};

typedef struct draft {
    straight shape;
    unsigned set_count, groups, depth;
    uint8_t open[STEPS_MAX];
    byte_set sets[SETS_MAX];
    step steps[STEPS_MAX];
} draft;

static bool takes(const straight *pattern, step one, uint8_t byte)
{
    if (one.kind == STEP_BYTE)
        return byte == one.value;
    return byte &&
           (one.kind == STEP_ANY || pattern->sets[one.value].bits[byte / 64] >> byte % 64 & 1);
}

static bool read_set(draft *made, const char **at, step *next)
{
    bracket listed = bracket_read(at);
    if (listed.named || made->set_count == SETS_MAX)
        return false;
    for (unsigned byte = 0; byte < 256; byte++)
        if (listed.members[byte] != listed.negated)
            made->sets[made->set_count].bits[byte / 64] |= UINT64_C(1) << byte % 64;
    next->kind = STEP_SET;
    next->value = (uint8_t)made->set_count++;
    return true;
}

static bool read_count(const char **at, uint8_t *count)
{
    char *end;
    unsigned long value = strtoul(*at, &end, 10);
    bool valid = isdigit((uint8_t) * *at) && value < UNLIMITED;
    *count = (uint8_t)value;
    *at = end;
    return valid;
}

static bool read_repeat(const char **at, step *next)
{
    char c = **at;
    if (!c || !strchr("*+?{", c))
        return true;
    ++*at;
    next->least = c == '+';
    next->most = c == '?' ? 1 : UNLIMITED;
    if (c != '{')
        return true;
    if (!read_count(at, &next->least))
        return false;
    if (**at != ',')
        next->most = next->least;
    else if (*++*at != '}' && !read_count(at, &next->most))
        return false;
    return *(*at)++ == '}';
}

/* A repeat after a group, or after another repeat, is refused as the start of the next step. */
static bool read_step(draft *made, const char **at, step *next)
{
    char c = *(*at)++;
    *next = (step){STEP_BYTE, (uint8_t)c, 1, 1};
    if (strchr("|^$*+?{", c) || (c == ')' && !made->depth))
        return false;
    if (c == '(' || c == ')') {
        if (c == '(')
            made->open[made->depth++] = (uint8_t)++made->groups;
        next->kind = c == '(' ? STEP_OPEN : STEP_CLOSE;
        next->value = made->open[c == '(' ? made->depth - 1 : --made->depth];
        return true;
    }
    if (c == '.')
        next->kind = STEP_ANY;
    if (c == '[' && !read_set(made, at, next))
        return false;
    if (c == '\\') {
        next->value = (uint8_t) * (*at)++;
        if (!ispunct(next->value) || strchr("<>`'", next->value))
            return false;
    }
    return read_repeat(at, next);
}

/* Whether taking all that it can is the only way for each repeat to lead to a match. */
static bool never_gives_back(const straight *pattern)
{
    const step *repeat = NULL;
    for (const step *one = pattern->steps; one < pattern->steps + pattern->count; one++) {
        if (one->kind == STEP_OPEN || one->kind == STEP_CLOSE)
            continue;
        for (unsigned byte = 1; repeat && byte < 256; byte++)
            if (!one->least ||
                (takes(pattern, *repeat, (uint8_t)byte) && takes(pattern, *one, (uint8_t)byte)))
                return false;
        repeat = one->least != one->most ? one : NULL;
    }
    return true;
}

static straight *pack(const draft *made)
{
    size_t sets_size = made->set_count * sizeof(byte_set);
    size_t steps_size = made->shape.count * sizeof(step);
    straight *pattern = must_alloc(1, sizeof *pattern + sets_size + steps_size);
    *pattern = made->shape;
    pattern->sets = memcpy(pattern + 1, made->sets, sets_size);
    pattern->steps = memcpy((char *)(pattern + 1) + sets_size, made->steps, steps_size);
    return pattern;
}

straight *straight_compile(const char *text)
{
    draft made = {.shape = {.at_start = *text == '^', .sets = made.sets, .steps = made.steps}};
    straight *shape = &made.shape;
    for (text += shape->at_start; *text && !(shape->at_end = strcmp(text, "$") == 0);)
        if (shape->count == STEPS_MAX || !read_step(&made, &text, &made.steps[shape->count++]))
            return NULL;
    return never_gives_back(shape) ? pack(&made) : NULL;
}

/* Where a match that starts at `at` ends; or -1. */
static regoff_t match_from(const straight *pattern, const uint8_t *id, regoff_t at, size_t count,
                           regmatch_t *groups)
{
    for (const step *one = pattern->steps; one < pattern->steps + pattern->count; one++) {
        if (one->kind == STEP_OPEN || one->kind == STEP_CLOSE) {
            if (one->value < count)
                *(one->kind == STEP_OPEN ? &groups[one->value].rm_so : &groups[one->value].rm_eo) =
                    at;
            continue;
        }
        regoff_t start = at;
        while ((one->most == UNLIMITED || at - start < one->most) && takes(pattern, *one, id[at]))
            at++;
        if (at - start < one->least)
            return -1;
    }
    return pattern->at_end && id[at] ? -1 : at;
}

bool straight_match(const straight *pattern, const char *id, size_t count, regmatch_t *groups)
{
    for (regoff_t start = 0;; start++) {
        regoff_t end = match_from(pattern, (const uint8_t *)id, start, count, groups);
        if (end >= 0 && count)
            groups[0] = (regmatch_t){start, end};
        if (end >= 0 || pattern->at_start || !id[start])
            return end >= 0;
    }
}
