#include "base/pattern_cost.h"

#include "base/bytes.h"
#include "base/pattern.h"

#include <stdlib.h>

enum { DEPTH_MAX = 16, BOUNDARIES_MAX = 4, OPTIONAL_MAX = 128 };

typedef struct cost {
    size_t atoms;
    size_t boundaries; /* \b and its kin */
    size_t optional;   /* parts that can be skipped */
    bool empty;        /* it can match nothing */
} cost;

typedef struct scan {
    const char *at;
    const char *objection;
} scan;

static cost weigh_alternatives(scan *s, int depth);

static void add(cost *total, cost part)
{
    total->atoms += part.atoms;
    total->boundaries += part.boundaries;
    total->optional += part.optional;
}

static const char *after_brackets(const char *at)
{
    at += *at == '^';
    at += *at == ']';
    while (*at && *at != ']') {
        const char *end = NULL;
        if (at[0] == '[' && at[1] && strchr(":.=", at[1]))
            end = strstr(at + 2, (char[]){at[1], ']', '\0'});
        at = end ? end + 2 : at + 1;
    }
    return at + (*at == ']');
}

static cost weigh_atom(scan *s, int depth)
{
    cost atom = {.atoms = 1};
    char first = *s->at++;
    if (first == '(') {
        atom = weigh_alternatives(s, depth + 1);
        atom.atoms++;
        s->at += *s->at == ')';
    } else if (first == '[') {
        s->at = after_brackets(s->at);
    } else if (first == '\\' && *s->at) {
        if (*s->at >= '1' && *s->at <= '9')
            s->objection = "it has a back-reference";
        atom.empty = strchr("bB<>`'", *s->at++) != NULL;
        atom.boundaries = atom.empty;
    } else {
        atom.empty = first == '^' || first == '$';
    }
    return atom;
}

/* The most copies that a repeat is written out as; *least is how many must match. */
static size_t read_repeat(scan *s, size_t *least)
{
    char kind = *s->at++;
    *least = kind == '+';
    if (kind != '{')
        return *least + 1;
    char *end;
    *least = strtoul(s->at, &end, 10);
    size_t most = *end == ',' ? MAX(strtoul(end + 1, NULL, 10), *least + 1) : *least;
    s->at += strcspn(s->at, "}");
    s->at += *s->at == '}';
    return MAX(1, MIN(most, PATTERN_UNTRUSTED_ATOMS + 1));
}

static cost weigh_piece(scan *s, int depth)
{
    cost piece = weigh_atom(s, depth);
    while (*s->at && strchr("*+?{", *s->at) && !s->objection) {
        size_t least, copies = read_repeat(s, &least);
        if (piece.empty)
            s->objection = "it repeats something that can be empty";
        piece.atoms *= copies;
        piece.boundaries *= copies;
        piece.optional = piece.optional * copies + (copies > least ? copies - least : 0);
        piece.empty = least == 0;
        if (piece.atoms > PATTERN_UNTRUSTED_ATOMS)
            s->objection = "its repeat counts are too large";
    }
    return piece;
}

static cost weigh_alternatives(scan *s, int depth)
{
    cost total = {0};
    if (depth > DEPTH_MAX)
        s->objection = "it nests too deeply";
    while (!s->objection) {
        bool empty = true;
        while (*s->at && *s->at != '|' && (*s->at != ')' || depth == 0) && !s->objection) {
            cost piece = weigh_piece(s, depth);
            add(&total, piece);
            empty = empty && piece.empty;
        }
        if (empty && total.empty)
            s->objection = "it has two alternatives that can be empty";
        total.empty = total.empty || empty;
        if (*s->at != '|')
            break;
        s->at++;
    }
    total.optional += total.empty;
    return total;
}

const char *pattern_objection(const char *text)
{
    if (strlen(text) > PATTERN_UNTRUSTED_BYTES)
        return "it is longer than 1024 bytes";
    scan s = {text, NULL};
    cost total = weigh_alternatives(&s, 0);
    if (s.objection)
        return s.objection;
    if (total.atoms > PATTERN_UNTRUSTED_ATOMS)
        return "its repeat counts are too large";
    if (total.optional > OPTIONAL_MAX)
        return "it has too many optional parts";
    return total.boundaries > BOUNDARIES_MAX ? "it has too many word boundaries" : NULL;
}
