#include "base/pattern_cost.h"

#include "base/bytes.h"
#include "base/pattern.h"

#include <stdlib.h>

/* The weight of one redundant way to match nothing. "(.*)?" is common and mild, and weighs 1. */
enum { AMBIGUITY = 3 };

typedef struct limits {
    size_t bytes, depth, atoms, boundaries, optional, ambiguities;
    bool back_references;
} limits;

/* A site's own patterns are only kept from stalling the program; a peer's must be cheap. */
static const limits own_limits = {64 * KIB, 50, 32 * KIB, 64, 2048, 8 * (size_t)AMBIGUITY, true};
static const limits peer_limits = {PATTERN_UNTRUSTED_BYTES, 16,   PATTERN_UNTRUSTED_ATOMS, 4, 128,
                                   AMBIGUITY - 1,           false};

typedef struct cost {
    size_t atoms;
    size_t boundaries;  /* \b and its kin */
    size_t optional;    /* parts that can be skipped */
    size_t ambiguities; /* further ways to match nothing */
    bool empty;         /* it can match nothing */
} cost;

typedef struct scan {
    const char *at;
    const limits *most;
    const char *objection;
} scan;

static cost weigh_alternatives(scan *s, size_t depth);

static void add(cost *total, cost part)
{
    total->atoms += part.atoms;
    total->boundaries += part.boundaries;
    total->optional += part.optional;
    total->ambiguities += part.ambiguities;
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

static cost weigh_atom(scan *s, size_t depth)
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
        if (*s->at >= '1' && *s->at <= '9' && !s->most->back_references)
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
    return MAX(1, MIN(most, s->most->atoms + 1));
}

static cost weigh_piece(scan *s, size_t depth)
{
    cost piece = weigh_atom(s, depth);
    while (*s->at && strchr("*+?{", *s->at) && !s->objection) {
        size_t weight = *s->at == '?' ? 1 : AMBIGUITY;
        size_t least, copies = read_repeat(s, &least);
        piece.ambiguities = (piece.ambiguities + (piece.empty ? weight : 0)) * copies;
        if (piece.ambiguities > s->most->ambiguities)
            s->objection = "it repeats something that can be empty";
        piece.atoms *= copies;
        piece.boundaries *= copies;
        piece.optional = piece.optional * copies + (copies > least ? copies - least : 0);
        piece.empty = least == 0;
        if (piece.atoms > s->most->atoms)
            s->objection = "its repeat counts are too large";
    }
    return piece;
}

static cost weigh_alternatives(scan *s, size_t depth)
{
    cost total = {0};
    if (depth > s->most->depth)
        s->objection = "it nests too deeply";
    while (!s->objection) {
        bool empty = true;
        while (*s->at && *s->at != '|' && (*s->at != ')' || depth == 0) && !s->objection) {
            cost piece = weigh_piece(s, depth);
            add(&total, piece);
            empty = empty && piece.empty;
        }
        total.ambiguities += empty && total.empty ? AMBIGUITY : 0;
        if (total.ambiguities > s->most->ambiguities && !s->objection)
            s->objection = "it has too many ways to match nothing";
        total.empty = total.empty || empty;
        if (*s->at != '|')
            break;
        s->at++;
    }
    total.optional += total.empty;
    return total;
}

const char *pattern_objection(const char *text, unsigned flags)
{
    scan s = {text, flags & PATTERN_UNTRUSTED ? &peer_limits : &own_limits, NULL};
    if (strlen(text) > s.most->bytes)
        return flags & PATTERN_UNTRUSTED ? "it is longer than 1024 bytes"
                                         : "it is longer than 64 KiB";
    cost total = weigh_alternatives(&s, 0);
    if (s.objection)
        return s.objection;
    if (total.atoms > s.most->atoms)
        return "its repeat counts are too large";
    if (total.optional > s.most->optional)
        return "it has too many optional parts";
    return total.boundaries > s.most->boundaries ? "it has too many word boundaries" : NULL;
}
