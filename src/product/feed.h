/* Feeds and sets of them. A product's feed is either a mask of LDM's bits or a dotted name. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

#define FEED_EXP UINT32_C(0x40000000)
#define FEED_ANY UINT32_MAX

enum { FEED_SET_NAMES = 32 };

/* A plain value: copy it freely. All zeros is NONE. */
typedef struct feed_set {
    uint32_t mask;
    bool others; /* dotted names that no entry of `names` covers */
    unsigned count;
    struct feed_term {
        char name[PQ_FEED_MAX + 1];
        bool itself, below;
    } names[FEED_SET_NAMES];
} feed_set;

/* An expression such as "IDS|DDPLUS", "ANY-NEXRAD2" or "ska.low.*-ska.low.raw". */
pq_status feed_set_parse(const char *text, feed_set *set, pq_error *error);

bool feed_set_has(const feed_set *set, const pq_info *info);
bool feed_sets_overlap(const feed_set *a, const feed_set *b);

/* Whether all of `part` is in `whole`. */
bool feed_set_covers(const feed_set *whole, const feed_set *part);

/* One product's feed. */
typedef struct feed_name {
    uint32_t mask;
    char name[PQ_FEED_MAX + 1]; /* in lower case; empty if mask is set */
} feed_name;

/* One dotted name, or an expression of LDM's names. */
pq_status feed_parse(const char *text, feed_name *feed, pq_error *error);

/* Whether `name` is a dotted name in lower case, as stored. */
bool feed_name_is_valid(const char *name);

typedef struct feed_text {
    char text[320];
} feed_text;

feed_text feed_show_mask(uint32_t mask); /* as LDM prints it */
feed_text feed_show(const pq_info *info);
