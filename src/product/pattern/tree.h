/* The one parser of patterns: POSIX's extended syntax with glibc's additions, in the C locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATTERN_UNLIMITED = UINT16_MAX };

typedef struct byte_set {
    uint64_t bits[4];
} byte_set;

static inline bool byte_set_has(const byte_set *set, unsigned byte)
{
    return set->bits[byte / 64] >> byte % 64 & 1;
}

typedef struct pattern_node {
    enum {
        NODE_BYTE,      /* any one of `bytes` */
        NODE_ANCHOR,    /* `value` is one of ^ $ b B < > */
        NODE_REFERENCE, /* \1 to \9 */
        NODE_REPEAT,    /* of its one child */
        NODE_BRANCH,    /* its children, one after another */
        NODE_GROUP,     /* any one of its children, which are branches; `value` is its number */
    } kind;
    unsigned value, least, most;
    struct pattern_node *child, *next;
    byte_set bytes;
} pattern_node;

typedef struct pattern_tree {
    unsigned groups;
    bool refers_back;
    pattern_node nodes[]; /* the first is the root, group 0 */
} pattern_tree;

/* Release the tree with free(). NULL: *fault says what is wrong. A tree is never so deep that it
 * cannot be walked by recursion. */
pattern_tree *pattern_parse(const char *text, bool any_case, const char **fault);

/* Text that every match starts with; and the longest that every match has, outside any group. Each
 * is cut to fit, and is empty if there is none. */
void pattern_prefix(const pattern_tree *tree, char *text, size_t capacity);
void pattern_longest_text(const pattern_tree *tree, char *text, size_t capacity);
