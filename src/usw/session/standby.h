/* Routing by result. A link that brings mostly duplicates should stand by, taking descriptions
 * only; it should wake when a product stays absent and no other link is bringing it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct usw_standby {
    bool on;
    bool rivals;    /* there are other links, worth waiting for; the owner sets it */
    uint64_t fresh; /* bytes that this link was first to bring, since it last woke */
    /* The rest belongs to the functions below. */
    uint64_t score, threshold, base_threshold;
    int64_t patience, since, absent_since;
} usw_standby;

/* Two links must differ in `seed`, so that they do not give way at the same moment. */
usw_standby usw_standby_start(uint64_t seed);

void usw_standby_count(usw_standby *standby, uint64_t size, bool duplicate);
bool usw_standby_is_due(const usw_standby *standby);
void usw_standby_switch(usw_standby *standby, bool on, int64_t now);

/* The product waited for has come, or is coming. */
void usw_standby_progress(usw_standby *standby);

/* It is still absent. True once it is time to wake. */
bool usw_standby_absent(usw_standby *standby, int64_t now);
