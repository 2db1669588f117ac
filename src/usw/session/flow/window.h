/* A sender's parcels in flight, and the streams that carry them.
 *
 * Each stream has a limit on what is outstanding on it, which rises while its parcels arrive
 * promptly and falls while they do not. Fast and slow streams so deliver with about the same delay,
 * little waits to be put back in order, and parcels are small on a slow link. */
#pragma once

#include "usw/session/message.h"

typedef struct usw_window {
    struct usw_flight {
        int64_t sent;
        uint64_t total; /* bytes sent in the session, up to and with this parcel */
        uint32_t size;
        uint32_t ahead; /* outstanding on its stream, itself included */
        uint8_t stream;
        bool arrived;

    } flights[USW_WINDOW_PARCELS];
    struct usw_lane {
        uint64_t outstanding, limit;
        unsigned parcels;
        int64_t progressed;
    } lanes[USW_STREAMS_MAX];
    uint64_t sent, consumed;                        /* parcels */
    uint64_t sent_bytes, consumed_bytes, delivered; /* of bodies and descriptions */
    uint64_t credit;                                /* sent_bytes may go up to here */
    int64_t rtt;                                    /* 0 until it is known */
    int64_t patience;                               /* the longest delay to aim for */
    unsigned company; /* the owner sets it: other senders that this one takes turns with */
} usw_window;

/* `window` is zeroed. */
void usw_window_open(usw_window *window, uint64_t credit, int64_t timeout);

static inline bool usw_window_is_crowded(const usw_window *window)
{
    return window->company >= 4;
}

bool usw_window_has_credit(const usw_window *window);

/* Whether the receiver is waiting for the path, rather than the path for the receiver. */
bool usw_window_awaits_path(const usw_window *window);

/* The emptiest of the first `streams`, or -1 if all are full. */
int usw_window_choose(const usw_window *window, unsigned streams);
size_t usw_window_parcel_size(const usw_window *window, unsigned stream);

/* Returns the parcel's number, from 1. */
uint64_t usw_window_send(usw_window *window, unsigned stream, size_t size, int64_t now);

/* False if the ACK tells of parcels that were never sent. */
bool usw_window_acknowledge(usw_window *window, const usw_message *ack, int64_t now);

/* Since when the most overdue stream has delivered nothing; INT64_MAX if nothing is outstanding. */
int64_t usw_window_stalled_since(const usw_window *window);
