/* The match limit must bound time, but PCRE2 counts afresh from each starting place, and counts a
 * greedy run of any length as one step. So the search is written out, and repeats are lazy. */
#include "product/pattern/pcre.h"

#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>

/* Adds `more` to the set. Returns whether they had no byte in common. */
static bool add_apart(byte_set *set, const byte_set *more)
{
    uint64_t common = 0;
    for (size_t i = 0; i < COUNT_OF(set->bits); i++) {
        common |= set->bits[i] & more->bits[i];
        set->bits[i] |= more->bits[i];
    }
    return !common;
}

/* Alternatives of single bytes, which all end at one place or all start differently. */
static bool choice_is_plain(const pattern_node *group, byte_set *contested)
{
    byte_set firsts = {0};
    bool apart = true, even = true;
    for (const pattern_node *branch = group->child; branch; branch = branch->next) {
        const pattern_node *one = branch->child, *model = group->child->child;
        for (; one && one->kind == NODE_BYTE; one = one->next) {
            even &= model != NULL;
            model = model ? model->next : NULL;
        }
        if (one || !branch->child)
            return false;
        even &= !model;
        apart &= add_apart(&firsts, &branch->child->bytes);
    }
    bool uncontested = add_apart(&firsts, contested);
    *contested = (byte_set){0};
    return uncontested && (apart || even);
}

/* *contested has the bytes that a repeat just before the node could take. */
static bool is_plain(const pattern_node *node, byte_set *contested)
{
    bool repeat = node->kind == NODE_REPEAT;
    const pattern_node *once = repeat ? node->child : node;
    if (once->kind == NODE_BYTE) {
        bool uncontested = add_apart(contested, &once->bytes);
        if (!repeat || node->least)
            *contested = node->least == node->most ? (byte_set){0} : once->bytes;
        return uncontested;
    }
    if (node->kind == NODE_GROUP && node->child->next)
        return choice_is_plain(node, contested);
    if (repeat || (node->kind == NODE_ANCHOR && !strchr("^$", (int)node->value)))
        return false;
    for (const pattern_node *child = node->child; child; child = child->next)
        if (!is_plain(child, contested))
            return false;
    return true;
}

bool pattern_captures_alike(const pattern_tree *tree)
{
    return is_plain(tree->nodes, &(byte_set){0});
}

static void write_bytes(FILE *to, const byte_set *set)
{
    fputc('[', to);
    for (unsigned low = 0, high; low < 256; low = high + 1) {
        for (high = low; high < 256 && byte_set_has(set, high);)
            high++;
        if (high > low)
            fprintf(to, high == low + 1 ? "\\x%02x" : "\\x%02x-\\x%02x", low, high - 1);
    }
    fputc(']', to);
}

static void write_node(FILE *to, const pattern_node *node, bool captures)
{
    static const char *const anchors[] = {
        ['^'] = "\\A", ['$'] = "\\z",        ['b'] = "\\b",
        ['B'] = "\\B", ['<'] = "\\b(?=\\w)", ['>'] = "\\b(?!\\w)"};
    bool repeat = node->kind == NODE_REPEAT, group = node->kind == NODE_GROUP;
    bool enclosed = group || (repeat && node->child->kind == NODE_REPEAT);
    if (node->kind == NODE_BYTE)
        write_bytes(to, &node->bytes);
    if (node->kind == NODE_ANCHOR)
        fputs(anchors[node->value], to);
    fputs(!enclosed ? "" : captures ? "(" : "(?:", to);
    for (const pattern_node *child = node->child; child; child = child->next) {
        write_node(to, child, captures);
        fputs(group && child->next ? "|" : "", to);
    }
    fputs(enclosed ? ")" : "", to);
    if (!repeat)
        return;
    if (node->most != PATTERN_UNLIMITED) {
        fprintf(to, "{%u,%u}", node->least, node->most);
    } else if (node->least && node->child->kind == NODE_BYTE) {
        /* For x{2,}, pcre2_dfa_match() would keep a state for every count. */
        fprintf(to, "{%u}", node->least);
        write_bytes(to, &node->child->bytes);
        fputs(captures ? "*" : "*?", to);
    } else {
        fprintf(to, captures ? "{%u,}" : "{%u,}?", node->least);
    }
}

/* Not after a leading "^" or ".*". */
static bool needs_search(const pattern_node *branch)
{
    static const byte_set any = {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    const pattern_node *first = branch->child;
    if (branch->next || !first)
        return true;
    if (first->most == PATTERN_UNLIMITED)
        return memcmp(&first->child->bytes, &any, sizeof any) != 0;
    return first->kind != NODE_ANCHOR || first->value != '^';
}

char *pattern_to_pcre(const pattern_tree *tree, bool captures, size_t match_limit)
{
    char *text = NULL;
    size_t size;
    FILE *to = open_memstream(&text, &size);
    if (!to)
        return NULL;
    fprintf(to, "(*LIMIT_MATCH=%zu)", match_limit);
    if (needs_search(tree->nodes->child))
        fputs(".*?", to);
    write_node(to, tree->nodes, captures);
    bool failed = ferror(to);
    if (fclose(to) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
