/* A skip list of free extents, in the mapped file. A node's height follows from its number (every
 * fourth reaches the next level), so each level is a dense array, and a node costs 5.3 bytes. Node
 * 0 is the head, and ends each level. Links are input: a bad one sets *health to INDEX_BROKEN. */
#pragma once

#include "pq/file/runtime.h"

enum { SKIP_LEVELS = 15 };

typedef struct skiplist {
    uint32_t *links[SKIP_LEVELS];
    const extent *nodes;
    const uint32_t *touched; /* the highest node number in use so far */
    uint32_t *health;
    uint32_t capacity;
    bool by_length; /* then by offset; otherwise by offset alone */
} skiplist;

/* The links that a list of `capacity` nodes needs. */
uint64_t skiplist_links(uint64_t capacity);

/* Divides that many links among the levels. The caller has set the other fields. */
void skiplist_place(skiplist *list, uint32_t *links);

void skiplist_clear(const skiplist *list);

/* The last node before `key`, or 0. */
uint32_t skiplist_before(const skiplist *list, extent key);

/* With 0, the first node. */
uint32_t skiplist_next(const skiplist *list, uint32_t node);

void skiplist_insert(const skiplist *list, uint32_t node);
void skiplist_remove(const skiplist *list, uint32_t node);

/* Whether each level is in order, and has exactly those of the `count` nodes that reach it. */
bool skiplist_is_sound(const skiplist *list, uint64_t count);

uint64_t skiplist_checksum(const skiplist *list, uint64_t seed);
