/* Which products can go to an LDM, and which of those it is likely to drop for their age or size.
 */
#pragma once

#include "base/bytes.h"
#include "ldm/message.h"
#include "product/selector.h"
#include "relay/link/ldm/drops.h"

/* The max-latency of an LDM whose site has not set one. */
#define LDM_USUAL_WINDOW HOUR

/* Zero it, and set the first group, which is borrowed. */
typedef struct ldm_screen {
    ldm_drops drops;
    uint32_t ldm_feed;        /* what dotted feeds go as; 0: they cannot go */
    const selector *accepted; /* anything else is dropped; NULL: no limit */
    int64_t from, to;         /* the creation times that it asked for */
    int64_t window;           /* it is known to take products up to this age */
    int64_t owed_since;       /* missing one that was inserted earlier is no loss */
    /* The rest belongs to the functions below. */
    int64_t refused_at;
    uint64_t room; /* the largest product that it has wanted, or had */
} ldm_screen;

typedef enum ldm_passage {
    LDM_WITHHELD,
    LDM_PASSED,
    LDM_DOUBTED, /* it may be too old: offer it, and report the answer */
    LDM_LARGE,   /* it may be too big: likewise */
} ldm_passage;

/* Counts the product if it is lost. *info is its description as an LDM is to have it. */
ldm_passage ldm_screen_judge(ldm_screen *self, const usw_product *product, pq_info *info,
                             usw_figures *figures);

/* For a product that was declined: whether its size could be why, and that it was. */
bool ldm_screen_may_be_too_big(const ldm_screen *self, const usw_product *product);
void ldm_screen_too_big(ldm_screen *self, const usw_product *product, usw_figures *figures);

/* The answer to the offer of a product that is not too big. */
void ldm_screen_answered(ldm_screen *self, const usw_product *product, bool wanted,
                         usw_figures *figures);

/* A doubted product goes with no offer. */
void ldm_screen_unasked(ldm_screen *self, const usw_product *product, usw_figures *figures);

/* Whether a doubted product is worth the round trip of an offer: none has just been declined. */
bool ldm_screen_is_hopeful(const ldm_screen *self);
