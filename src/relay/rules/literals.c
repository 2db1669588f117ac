/* A recursive descent over glibc's dialect of extended patterns. Each part either knows all the
 * strings that it can match, or has pushed the clauses that it needs. */
#include "relay/rules/literals.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/rules/bracket.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    CLASS_MAX = 6,    /* a wider bracket expression filters too little to be worth listing */
    PRODUCT_MAX = 16, /* strings that two neighbouring choices may multiply into */
    /* Short runs of dots pick fields out of a heading; longer ones are apt to span a blank. */
    BLANK_LIKELY = 9,
};

typedef struct part {
    bool exact;
    clause strings;    /* if exact */
    uint64_t openness; /* how many of its bytes could be blanks, up to BLANK_LIKELY */
    uint64_t atoms;
} part;

typedef struct scan {
    const char *at;
    survey result;
    size_t capacity;
    unsigned groups, depth;
    bool confused;
} scan;

static void read_choice(scan *s, bool at_start, part *whole);

static void set_empty(clause *strings)
{
    strings->count = 1;
    strings->choices[0].size = 0;
}

static void add_byte(part *p, uint8_t byte)
{
    p->exact = true;
    p->strings.choices[p->strings.count++] = (literal){1, {byte}};
    if (byte == ' ')
        p->openness = BLANK_LIKELY;
}

static unsigned shortest(const clause *strings)
{
    unsigned size = LITERAL_MAX;
    for (unsigned i = 0; i < strings->count; i++)
        size = MIN(size, strings->choices[i].size);
    return size;
}

static void require(scan *s, const clause *strings)
{
    if (shortest(strings) == 0)
        return;
    if (s->result.count == s->capacity) {
        s->capacity = 2 * s->capacity + 4;
        s->result.clauses = must_resize(s->result.clauses, s->capacity, sizeof(clause));
    }
    s->result.clauses[s->result.count++] = *strings;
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
            if (both.size + tail->size > LITERAL_MAX)
                return false;
            memcpy(both.bytes + both.size, tail->bytes, tail->size);
            both.size = (uint8_t)(both.size + tail->size);
            joined.choices[joined.count++] = both;
        }
    }
    run->count = 0;
    return unite(run, &joined);
}

static void read_bracket(scan *s, part *p)
{
    bracket set = bracket_read(&s->at);
    for (unsigned byte = 1; byte < 256 && p->strings.count <= CLASS_MAX; byte++)
        if (set.members[byte])
            add_byte(p, (uint8_t)byte);
    p->exact = !set.negated && !set.named && p->strings.count > 0 && p->strings.count <= CLASS_MAX;
    p->openness = set.negated ? !set.members[' '] : set.members[' '] * BLANK_LIKELY;
}

static void note_blanks(scan *s, unsigned group, const part *p)
{
    if (group < 64 && p->openness >= BLANK_LIKELY)
        s->result.blank_groups |= UINT64_C(1) << group;
}

static void read_group(scan *s, bool at_start, part *p)
{
    unsigned group = ++s->groups;
    if (s->depth == SURVEY_DEPTH_MAX) {
        s->result.too_complex = true;
        s->at = strchr(s->at, '\0');
        return;
    }
    s->depth++;
    read_choice(s, at_start, p);
    s->depth--;
    s->at += *s->at == ')';
    p->atoms++;
    note_blanks(s, group, p);
}

static void set_zero_width(part *p)
{
    p->exact = true;
    set_empty(&p->strings);
}

static void read_escape(scan *s, part *p)
{
    char c = *s->at;
    s->at += c != '\0';
    if (strchr("bB<>`'", c))
        set_zero_width(p);
    else if (strchr("wWsS123456789", c))
        p->openness = c == 's' ? BLANK_LIKELY : c == 'W';
    else
        add_byte(p, (uint8_t)c);
}

static void read_atom(scan *s, bool at_start, part *p)
{
    p->exact = false;
    p->strings.count = 0;
    p->openness = 0;
    p->atoms = 1;
    char c = *s->at++;
    if (c == '(')
        read_group(s, at_start, p);
    else if (c == '[')
        read_bracket(s, p);
    else if (c == '\\')
        read_escape(s, p);
    else if (c == '.')
        p->openness = 1;
    else if (c == '^' && at_start)
        add_byte(p, LITERAL_START);
    else if (c == '^' || c == '$')
        set_zero_width(p);
    else if (strchr("*+?{", c))
        s->confused = true;
    else
        add_byte(p, (uint8_t)c);
}

static uint64_t read_number(scan *s)
{
    uint64_t number = 0;
    for (; isdigit((uint8_t)*s->at); s->at++)
        number = MIN(number * 10 + (uint64_t)(*s->at - '0'), SURVEY_ATOMS_MAX + 1);
    return number;
}

/* *most is UINT64_MAX where there is no limit. False if no repeat follows. */
static bool read_repeat(scan *s, uint64_t *least, uint64_t *most)
{
    char c = *s->at;
    if (!c || !strchr("*+?{", c))
        return false;
    s->at++;
    *least = c == '+';
    *most = c == '?' ? 1 : UINT64_MAX;
    if (c != '{')
        return true;
    *least = *most = read_number(s);
    if (*s->at == ',')
        *most = isdigit((uint8_t) * ++s->at) ? read_number(s) : UINT64_MAX;
    s->confused |= *s->at != '}';
    s->at += *s->at == '}';
    return true;
}

static void read_piece(scan *s, bool at_start, part *p)
{
    size_t before = s->result.count;
    read_atom(s, at_start, p);
    for (uint64_t least, most; read_repeat(s, &least, &most);) {
        if (least == 0)
            s->result.count = before;
        else if (p->exact)
            require(s, &p->strings);
        p->exact = p->exact && least == 0 && most == 1 && p->strings.count < CLAUSE_MAX;
        if (p->exact)
            p->strings.choices[p->strings.count++].size = 0;
        p->openness = MIN(p->openness * MIN(most, BLANK_LIKELY), BLANK_LIKELY);
        uint64_t copies = most == UINT64_MAX ? least + 1 : MAX(most, 1);
        p->atoms = MIN(p->atoms * copies + 1, SURVEY_ATOMS_MAX + 1);
    }
}

static void read_branch(scan *s, bool at_start, part *branch)
{
    set_zero_width(branch);
    branch->openness = branch->atoms = 0;
    /* Outside a group, glibc takes ")" as an ordinary character. */
    for (; *s->at && *s->at != '|' && (*s->at != ')' || s->depth == 0); at_start = false) {
        part piece;
        read_piece(s, at_start, &piece);
        branch->openness = MIN(branch->openness + piece.openness, BLANK_LIKELY);
        branch->atoms += piece.atoms;
        if (piece.exact && extend(&branch->strings, &piece.strings))
            continue;
        require(s, &branch->strings);
        branch->exact = false;
        if (piece.exact)
            branch->strings = piece.strings;
        else
            set_empty(&branch->strings);
    }
    if (!branch->exact)
        require(s, &branch->strings);
}

/* Takes back the clauses pushed since `first`, and keeps the most telling one in *best. */
static void keep_best(scan *s, size_t first, clause *best)
{
    set_empty(best);
    for (size_t i = first; i < s->result.count; i++)
        if (shortest(&s->result.clauses[i]) > shortest(best))
            *best = s->result.clauses[i];
    s->result.count = first;
}

static void read_choice(scan *s, bool at_start, part *whole)
{
    size_t first = s->result.count;
    read_branch(s, at_start, whole);
    if (*s->at != '|')
        return;
    if (!whole->exact)
        keep_best(s, first, &whole->strings);
    bool fits = true;
    while (*s->at == '|') {
        part branch;
        s->at++;
        read_branch(s, at_start, &branch);
        if (!branch.exact)
            keep_best(s, first, &branch.strings);
        fits = fits && unite(&whole->strings, &branch.strings);
        whole->exact = whole->exact && branch.exact && fits;
        whole->openness = MAX(whole->openness, branch.openness);
        whole->atoms += branch.atoms + 1;
    }
    if (fits && !whole->exact)
        require(s, &whole->strings);
}

survey survey_pattern(const char *text)
{
    scan s = {.at = text};
    part whole;
    read_choice(&s, true, &whole);
    if (whole.exact)
        require(&s, &whole.strings);
    note_blanks(&s, 0, &whole);
    s.result.too_complex |= whole.atoms > SURVEY_ATOMS_MAX;
    if (s.confused)
        s.result.count = 0;
    return s.result;
}
