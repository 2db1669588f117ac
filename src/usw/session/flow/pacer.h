/* A rate that any number of senders share. Each books one quantum of bytes at a time, and they
 * are served in the order of booking, so those that want more than their share get equal parts. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct usw_pacer {
    uint64_t rate; /* bytes a second; 0: no limit */
    int64_t booked_until;
} usw_pacer;

/* One sender's part. */
typedef struct usw_allowance {
    usw_pacer *pacer; /* may be NULL */
    int64_t balance;
    int64_t ready; /* it may send from then on */
} usw_allowance;

/* The largest parcel that keeps the flow smooth. */
size_t usw_allowance_quantum(const usw_allowance *allowance);
void usw_allowance_spend(usw_allowance *allowance, size_t bytes, int64_t now);
