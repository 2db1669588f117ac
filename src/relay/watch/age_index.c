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

static void split(age_node *inotify, const age_node *at, age_node **before, age_node **after)
{
    if (!inotify) {
        *before = *after = NULL;
    } else if (precedes(inotify, at)) {
        split(inotify->right, at, &inotify->right, after);
        *before = refresh(inotify);
    } else {
        split(inotify->left, at, before, &inotify->left);
        *after = refresh(inotify);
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

void age_index_add(age_node **inotify, age_node *node)
{
    age_node *root = *inotify;
    if (root && priority(root) > priority(node)) {
        age_index_add(precedes(node, root) ? &root->left : &root->right, node);
        root->oldest = older(root->oldest, node);
    } else {
        split(root, node, &node->left, &node->right);
        *inotify = refresh(node);
    }
}

void age_index_remove(age_node **inotify, const age_node *node)
{
    age_node *root = *inotify;
    if (root == node) {
        *inotify = join(root->left, root->right);
    } else {
        age_index_remove(precedes(node, root) ? &root->left : &root->right, node);
        refresh(root);
    }
}

/* `low` and `high`: the subtree is known to have nothing before, or after, the prefix's range. */
static age_node *oldest_with(age_node *inotify, const char *prefix, size_t length, bool low,
                             bool high)
{
    if (!inotify || (low && high))
        return inotify ? inotify->oldest : NULL;
    int order = strncmp(inotify->path, prefix, length);
    if (order)
        return oldest_with(order < 0 ? inotify->right : inotify->left, prefix, length, low, high);
    return older(inotify, older(oldest_with(inotify->left, prefix, length, low, true),
                                oldest_with(inotify->right, prefix, length, true, high)));
}

age_node *age_index_oldest_around(age_node *inotify, const char *path)
{
    const char *slash = strrchr(path, '/');
    return oldest_with(inotify, path, slash ? (size_t)(slash - path) + 1 : 0, !slash, !slash);
}
