/* How many streams a sender uses. While the path is what limits it, it tries twice as many, keeps
 * them if the rate rises, and otherwise goes back and tries again later. A trial costs a little, so
 * it is put off while loss or queueing says that the path is full already. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct usw_growth {
    unsigned streams; /* to use, as far as they have joined */
    /* The rest belongs to the functions below. */
    bool fixed, leapt, path_bound;
    enum { GROWTH_JOINING, GROWTH_SETTLING, GROWTH_MEASURING } phase;
    int64_t phase_start, phase_end, updated, bound_for, rest;
    int64_t put_off_until;
    uint64_t delivered, retransmitted; /* when the measurement began */
    unsigned before;                   /* streams before the trial; 0 if this is none */
    double rate_before, lately; /* the best recent rate with this many, which a trial must beat */
    double
        doubted_rate; /* of a trial that seemed to fail, until the old number is measured again */
} usw_growth;

typedef struct usw_growth_input {
    int64_t now, rtt;
    unsigned joined;
    uint64_t delivered;
    bool path_bound; /* there is more to send, but the streams are not delivering it */
    /* From the kernel. Needed only when usw_growth_is_due(). */
    uint64_t retransmitted;
    int64_t queueing; /* by how much the streams' round trip exceeds their least */
} usw_growth_input;

/* `fixed` is a number of streams, or 0 to find one. */
usw_growth usw_growth_start(unsigned fixed);
bool usw_growth_is_due(const usw_growth *growth, int64_t now);
void usw_growth_update(usw_growth *growth, const usw_growth_input *input);
