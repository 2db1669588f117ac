/* A treap, ordered by path, in which each node knows the oldest of its subtree. */
#include "relay/watch/age_index.h"

#include "base/checksum.h"

#include <stdbool.h>
#include <string.h>

static uint64_t priority(const age_node *node)
{
    return checksum_of(&node->serial, sizeof node->serial);
}

static bool precedes(const age_node *a, const age_node *b)
{
    int order = strcmp(a->path, b->path);
    return order ? order < 0 : a->serial < b->serial;
}

static age_node *older(age_node *a, age_node *b)
{
    if (!a || !b)
        return a ? a : b;
    return (a->time != b->time ? a->time < b->time : a->serial < b->serial) ? a : b;
}

static age_node *refresh(age_node *node)
{
    node->oldest = older(node->left ? node->left->oldest : NULL, node);
    node->oldest = older(node->right ? node->right->oldest : NULL, node->oldest);
    return node;
}

static void split(age_node *tree, const age_node *at, age_node **before, age_node **after)
{
    if (!tree) {
        *before = *after = NULL;
    } else if (precedes(tree, at)) {
        split(tree->right, at, &tree->right, after);
        *before = refresh(tree);
    } else {
        split(tree->left, at, before, &tree->left);
        *after = refresh(tree);
    }
}

static age_node *join(age_node *before, age_node *after)
{
    if (!before || !after)
        return before ? before : after;
    if (priority(before) > priority(after)) {
        before->right = join(before->right, after);
        return refresh(before);
    }
    after->left = join(before, after->left);
    return refresh(after);
}

void age_index_add(age_node **tree, age_node *node)
{
    age_node *root = *tree;
    if (root && priority(root) > priority(node)) {
        age_index_add(precedes(node, root) ? &root->left : &root->right, node);
        root->oldest = older(root->oldest, node);
    } else {
        split(root, node, &node->left, &node->right);
        *tree = refresh(node);
    }
}

void age_index_remove(age_node **tree, const age_node *node)
{
    age_node *root = *tree;
    if (root == node) {
        *tree = join(root->left, root->right);
    } else {
        age_index_remove(precedes(node, root) ? &root->left : &root->right, node);
        refresh(root);
    }
}

/* `low` and `high`: the subtree is known to have nothing before, or after, the prefix's range. */
static age_node *oldest_with(age_node *tree, const char *prefix, size_t length, bool low, bool high)
{
    if (!tree || (low && high))
        return tree ? tree->oldest : NULL;
    int order = strncmp(tree->path, prefix, length);
    if (order)
        return oldest_with(order < 0 ? tree->right : tree->left, prefix, length, low, high);
    return older(tree, older(oldest_with(tree->left, prefix, length, low, true),
                             oldest_with(tree->right, prefix, length, true, high)));
}

age_node *age_index_oldest_around(age_node *tree, const char *path)
{
    const char *slash = strrchr(path, '/');
    return oldest_with(tree, path, slash ? (size_t)(slash - path) + 1 : 0, !slash, !slash);
}
