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

/* The first three take bytes. A choice opens a group that has alternatives. */
enum { STEP_BYTE, STEP_ANY, STEP_SET, STEP_OPEN, STEP_CHOICE, STEP_OR, STEP_CLOSE };

typedef struct step {
    uint8_t kind;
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
    if (c == '|') {
        next->kind = STEP_OR;
        return made->depth > 0;
    }
    if (strchr("^$*+?{", c) || (c == ')' && !made->depth))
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

static bool overlap(const straight *pattern, step a, step b)
{
    for (unsigned byte = 1; byte < 256; byte++)
        if (takes(pattern, a, (uint8_t)byte) && takes(pattern, b, (uint8_t)byte))
            return true;
    return false;
}

static bool is_one_byte(step one)
{
    return one.kind <= STEP_SET && one.least == 1 && one.most == 1;
}

static const step *end_of_run(const step *one)
{
    while (is_one_byte(*one))
        one++;
    return one;
}

/* Whether both can match at one place, and end at different ones. */
static bool compete(const straight *pattern, const step *a, const step *b)
{
    for (; is_one_byte(*a) && is_one_byte(*b); a++, b++)
        if (!overlap(pattern, *a, *b))
            return false;
    return is_one_byte(*a) != is_one_byte(*b);
}

/* Marks the choices. False unless in each the first alternative that matches is as good as any:
 * they are runs of single bytes, none empty, and no two compete. */
static bool settle_choices(draft *made)
{
    step *steps = made->steps;
    const step *covered = steps; /* the end of the last choice */
    for (step *one = steps; one < steps + made->shape.count; one++) {
        if (one->kind == STEP_OR && one >= covered)
            return false;
        if (one->kind != STEP_OPEN || end_of_run(one + 1)->kind != STEP_OR)
            continue;
        one->kind = STEP_CHOICE;
        for (covered = one; covered->kind != STEP_CLOSE; covered = end_of_run(covered + 1)) {
            if ((covered != one && covered->kind != STEP_OR) || !is_one_byte(covered[1]))
                return false;
            for (const step *earlier = one; earlier < covered; earlier = end_of_run(earlier + 1))
                if (compete(&made->shape, earlier + 1, covered + 1))
                    return false;
        }
    }
    return true;
}

/* Whether taking all that it can is the only way for each repeat to lead to a match. */
static bool never_gives_back(const straight *pattern)
{
    const step *repeat = NULL, *before_choice = NULL;
    for (const step *one = pattern->steps; one < pattern->steps + pattern->count; one++) {
        if (one->kind == STEP_CHOICE)
            before_choice = repeat;
        if (one->kind == STEP_OR)
            repeat = before_choice;
        if (one->kind > STEP_SET)
            continue;
        if (repeat && (!one->least || overlap(pattern, *repeat, *one)))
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
    return !made.depth && settle_choices(&made) && never_gives_back(shape) ? pack(&made) : NULL;
}

/* The step before the first alternative that matches `text`; or NULL. */
static const step *choose(const straight *pattern, const step *choice, const uint8_t *text)
{
    for (; choice->kind != STEP_CLOSE; choice = end_of_run(choice + 1)) {
        const step *one = choice + 1;
        for (const uint8_t *at = text; one->kind <= STEP_SET && takes(pattern, *one, *at); at++)
            one++;
        if (one->kind > STEP_SET)
            return choice;
    }
    return NULL;
}

/* Where a match that starts at `at` ends; or -1. */
static regoff_t match_from(const straight *pattern, const uint8_t *id, regoff_t at, size_t count,
                           regmatch_t *groups)
{
    for (const step *one = pattern->steps; one < pattern->steps + pattern->count; one++) {
        while (one->kind == STEP_OR)
            one = end_of_run(one + 1);
        if (one->kind > STEP_SET) {
            if (one->value < count && one->kind == STEP_CLOSE)
                groups[one->value].rm_eo = at;
            else if (one->value < count)
                groups[one->value].rm_so = at;
            if (one->kind == STEP_CHOICE && !(one = choose(pattern, one, id + at)))
                return -1;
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
