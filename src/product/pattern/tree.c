#include "product/pattern/tree.h"

#include "base/bytes.h"
#include "base/text.h"

#include <ctype.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>

enum { DEPTH_MAX = 50, REPEATS_IN_A_ROW_MAX = 4, NO_BYTE = 256 };

typedef struct parser {
    const char *at, *fault;
    pattern_tree *tree;
    size_t count;
    bool any_case, utf8;
} parser;

static void read_group(parser *p, pattern_node *group, unsigned depth);

/* Skips the rest of the text, which ends every loop. */
static void fail(parser *p, const char *fault)
{
    p->fault = p->fault ? p->fault : fault;
    p->at = "";
}

static bool take(parser *p, char wanted)
{
    bool found = *p->at == wanted;
    p->at += found;
    return found;
}

static void add_byte(const parser *p, byte_set *set, unsigned byte)
{
    unsigned twin = p->any_case && byte < 128 && isalpha((int)byte) ? byte ^ ('a' - 'A') : byte;
    set->bits[byte / 64] |= UINT64_C(1) << byte % 64;
    set->bits[twin / 64] |= UINT64_C(1) << twin % 64;
}

static void add_class(parser *p, byte_set *set, const char *name)
{
    wctype_t class = wctype(name);
    if (!class)
        fail(p, "there is no such [:class:]");
    for (unsigned byte = 1; class && byte < 128; byte++)
        if (iswctype(byte, class))
            add_byte(p, set, byte);
}

static void invert(byte_set *set)
{
    for (size_t i = 0; i < COUNT_OF(set->bits); i++)
        set->bits[i] = ~set->bits[i];
}

/* Adds one member of a bracket expression. Returns its byte, if a range may start or end there. */
static unsigned read_member(parser *p, byte_set *set)
{
    unsigned byte = (uint8_t)*p->at;
    const char kind = byte == '[' ? p->at[1] : '\0';
    const bool named = kind && strchr(":.=", kind);
    const char *end = named ? strstr(p->at + 2, (char[]){kind, ']', '\0'}) : NULL;
    if (!byte || (named && !end)) {
        fail(p, "a [ is not closed");
        return NO_BYTE;
    }
    char name[16] = {(char)byte};
    if (named)
        snprintf(name, sizeof name, "%.*s", (int)(end - p->at - 2), p->at + 2);
    p->at = named ? end + 2 : p->at + 1;
    if (p->utf8 && (uint8_t)*name >= 128)
        fail(p, "brackets hold single bytes, and a character beyond ASCII has several: list such "
                "characters as in (x|y)");
    else if (kind == ':')
        add_class(p, set, name);
    else if (strlen(name) != 1)
        fail(p, "[. .] and [= =] hold one character");
    else
        add_byte(p, set, (uint8_t)*name);
    return kind == ':' || kind == '=' ? NO_BYTE : (uint8_t)*name;
}

static void read_brackets(parser *p, byte_set *set)
{
    bool negated = take(p, '^');
    do {
        unsigned low = read_member(p, set);
        if (p->at[0] != '-' || p->at[1] == ']')
            continue;
        p->at++;
        unsigned high = read_member(p, set);
        if (low > high || high == NO_BYTE || (p->at[0] == '-' && p->at[1] != ']'))
            fail(p, "a range in brackets is not valid");
        for (; !p->fault && low < high; low++)
            add_byte(p, set, low);
    } while (!p->fault && !take(p, ']'));
    if (negated)
        invert(set);
}

static void read_escape(parser *p, pattern_node *atom)
{
    uint8_t c = (uint8_t)*p->at++;
    if (!c) {
        fail(p, "it ends in a backslash");
    } else if (strchr("bB<>`'", c)) {
        *atom = (pattern_node){NODE_ANCHOR, .value = c == '`' ? '^' : c == '\'' ? '$' : c};
    } else if (c >= '1' && c <= '9') {
        atom->kind = NODE_REFERENCE;
        p->tree->refers_back = true;
    } else if (strchr("wWsS", c)) {
        add_class(p, &atom->bytes, strchr("wW", c) ? "alnum" : "space");
        add_byte(p, &atom->bytes, strchr("wW", c) ? '_' : ' ');
        if (isupper(c))
            invert(&atom->bytes);
    } else {
        add_byte(p, &atom->bytes, c);
    }
}

static bool at_repeat(const parser *p)
{
    return *p->at && strchr("*+?{", *p->at);
}

static void read_atom(parser *p, pattern_node *atom, unsigned depth)
{
    uint8_t c = (uint8_t)*p->at++;
    if (c == '(') {
        atom->value = ++p->tree->groups;
        read_group(p, atom, depth + 1);
        if (!take(p, ')'))
            fail(p, "a ( is not closed");
    } else if (c == '[') {
        read_brackets(p, &atom->bytes);
    } else if (c == '\\') {
        read_escape(p, atom);
    } else if (c == '.') {
        invert(&atom->bytes);
    } else if (c == '^' || c == '$') {
        *atom = (pattern_node){NODE_ANCHOR, .value = c};
    } else {
        add_byte(p, &atom->bytes, c);
    }
}

static unsigned read_count(parser *p, unsigned absent)
{
    if (!isdigit((uint8_t)*p->at))
        return absent;
    char *end;
    unsigned long count = strtoul(p->at, &end, 10);
    p->at = end;
    if (count > RE_DUP_MAX)
        fail(p, "a repeat count is too large");
    return (unsigned)count;
}

static void read_repeat(parser *p, pattern_node *repeat)
{
    char c = *p->at++;
    repeat->least = c == '+';
    repeat->most = c == '?' ? 1 : PATTERN_UNLIMITED;
    if (c != '{')
        return;
    bool empty = *p->at == '}';
    repeat->least = read_count(p, 0);
    repeat->most = take(p, ',') ? read_count(p, PATTERN_UNLIMITED) : repeat->least;
    if (empty || !take(p, '}') || repeat->least > repeat->most)
        fail(p, "a { starts no count such as {2} or {2,5}");
}

static pattern_node *new_node(parser *p, pattern_node content)
{
    p->tree->nodes[p->count] = content;
    return &p->tree->nodes[p->count++];
}

static pattern_node *read_piece(parser *p, unsigned depth)
{
    pattern_node *piece = new_node(p, (pattern_node){.kind = NODE_BYTE});
    if (at_repeat(p))
        fail(p, "a *, +, ? or { has nothing to repeat");
    else
        read_atom(p, piece, depth);
    if (p->utf8 && at_repeat(p) && (uint8_t)p->at[-1] >= 128)
        fail(p, "a repeat takes only the last byte of a character beyond ASCII: put the character "
                "in parentheses");
    for (unsigned count = 1; piece->kind != NODE_ANCHOR && at_repeat(p); count++) {
        piece = new_node(p, (pattern_node){NODE_REPEAT, .child = piece});
        read_repeat(p, piece);
        if (count > REPEATS_IN_A_ROW_MAX)
            fail(p, "it is too complex: it has over 4 repeats in a row");
    }
    return piece;
}

static void read_group(parser *p, pattern_node *group, unsigned depth)
{
    if (depth > DEPTH_MAX)
        fail(p, "it is too complex: it has over 50 levels of parentheses");
    group->kind = NODE_GROUP;
    pattern_node **branch = &group->child;
    do {
        *branch = new_node(p, (pattern_node){.kind = NODE_BRANCH});
        /* Outside parentheses, ")" is an ordinary character. */
        for (pattern_node **piece = &(*branch)->child;
             *p->at && *p->at != '|' && (*p->at != ')' || !depth); piece = &(*piece)->next)
            *piece = read_piece(p, depth);
        branch = &(*branch)->next;
    } while (take(p, '|'));
}

pattern_tree *pattern_parse(const char *text, bool any_case, const char **fault)
{
    /* No byte makes more nodes than "(", a group and a branch. */
    pattern_tree *tree = calloc(1, sizeof *tree + 2 * (strlen(text) + 1) * sizeof(pattern_node));
    parser p = {text, tree ? NULL : "out of memory", tree, 1, any_case, text_is_utf8(text)};
    if (tree)
        read_group(&p, tree->nodes, 0);
    if ((*fault = p.fault))
        free(tree);
    return p.fault ? NULL : tree;
}

/* The one byte that the node matches; or 0. */
static char only_byte(const pattern_node *node)
{
    unsigned found = 0, count = 0;
    for (unsigned byte = 0; node->kind == NODE_BYTE && byte < NO_BYTE && count < 2; byte++) {
        if (byte_set_has(&node->bytes, byte)) {
            found = byte;
            count++;
        }
    }
    return (char)(count == 1 ? found : 0);
}

static void copy_text(const pattern_node *node, char *text, size_t capacity)
{
    for (; node && capacity > 1 && (*text = only_byte(node)); node = node->next, capacity--)
        text++;
    *text = '\0';
}

/* NULL if the pattern has alternatives. */
static const pattern_node *first_piece(const pattern_tree *tree)
{
    const pattern_node *branch = tree->nodes->child;
    return branch->next ? NULL : branch->child;
}

void pattern_prefix(const pattern_tree *tree, char *text, size_t capacity)
{
    const pattern_node *first = first_piece(tree);
    bool anchored = first && first->kind == NODE_ANCHOR && first->value == '^';
    copy_text(anchored ? first->next : NULL, text, capacity);
}

void pattern_longest_text(const pattern_tree *tree, char *text, size_t capacity)
{
    const pattern_node *start = NULL, *best = NULL;
    size_t length = 0, longest = 0;
    for (const pattern_node *node = first_piece(tree); node; node = node->next) {
        length = only_byte(node) ? length + 1 : 0;
        if (length == 1)
            start = node;
        if (length >= longest) {
            longest = length;
            best = start;
        }
    }
    copy_text(best, text, capacity);
}
