/* How many streams a sender uses. While the path is what limits it, it tries twice as many, keeps
 * them if the rate rises, and otherwise goes back and tries again later. A trial costs a little, so
 * it is put off while loss or queueing says that the path is full already.
 *
 * In a crowd of busy senders, a trial may gain only by taking from the others. So none is made
 * there on a full path, and a short one has one stream. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct usw_stream_count {
    unsigned streams; /* to use, as far as they have joined */
    /* The rest belongs to the functions below. */
    bool fixed, leapt, path_bound;
    enum { COUNT_JOINING, COUNT_SETTLING, COUNT_MEASURING } phase;
    int64_t phase_start, phase_end, updated, bound_for, rest;
    int64_t put_off_until;
    uint64_t delivered, retransmitted; /* when the measurement began */
    unsigned before;                   /* streams before the trial; 0 if this is none */
    unsigned retries;                  /* of failed trials, since the last rest */
    double rate_before, lately; /* the best recent rate with this many, which a trial must beat */
    double
        doubted_rate; /* of a trial that seemed to fail, until the old number is measured again */
} usw_stream_count;

typedef struct usw_stream_count_input {
    int64_t now, rtt;
    unsigned joined;
    uint64_t delivered;
    bool path_bound;  /* there is more to send, but the streams are not delivering it */
    bool crowded;     /* several other senders in the process have a backlog */
    int64_t distance; /* the kernel's least round trip, which busy hosts do not lengthen */
    /* From the kernel. Needed only when usw_stream_count_is_due(). */
    bool yields_to_loss; /* as every congestion control but BBR does */
    uint64_t retransmitted;
    int64_t queueing; /* by how much the streams' round trip exceeds their least */
} usw_stream_count_input;

/* `fixed` is a number of streams, or 0 to find one. */
usw_stream_count usw_stream_count_start(unsigned fixed);
bool usw_stream_count_is_due(const usw_stream_count *stream_count, int64_t now);
void usw_stream_count_update(usw_stream_count *stream_count, const usw_stream_count_input *input);
