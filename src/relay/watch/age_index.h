/* Paths with ages, kept so that the oldest in or below any folder is found in logarithmic time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Part of its owner's struct. The first three are set by the owner, while it is in no tree. */
typedef struct age_node {
    const char *path;
    int64_t time;
    uint64_t serial; /* unique; of two with one time, the lower is older */
    struct age_node *left, *right, *oldest;
} age_node;

/* A tree is a pointer to its root; NULL is empty. */
void age_index_add(age_node **tree, age_node *node);
void age_index_remove(age_node **tree, const age_node *node);

/* The oldest in or below the folder that holds `path`; NULL if there is none. */
age_node *age_index_oldest_around(age_node *tree, const char *path);
