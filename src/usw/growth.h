/* How many streams a sender uses. While the path is what limits it, it tries twice as many, keeps
 * them if the rate rises, and otherwise goes back and tries again later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct usw_growth {
    unsigned streams; /* to use, as far as they have joined */
    /* The rest belongs to the functions below. */
    bool fixed, leapt, path_bound;
    enum { GROWTH_JOINING, GROWTH_SETTLING, GROWTH_MEASURING } phase;
    int64_t phase_start, phase_end, updated, bound_for, rest;
    uint64_t delivered; /* when the measurement began */
    unsigned before;    /* streams before the trial; 0 if this is none */
    double rate_before;
} usw_growth;

typedef struct usw_growth_input {
    int64_t now, rtt;
    unsigned joined;
    uint64_t delivered;
    bool path_bound; /* there is more to send, and credit for it, but every stream is full */
} usw_growth_input;

/* `fixed` is a number of streams, or 0 to find one. */
usw_growth usw_growth_start(unsigned fixed);
void usw_growth_update(usw_growth *growth, const usw_growth_input *input);
