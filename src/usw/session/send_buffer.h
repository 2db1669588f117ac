/* The bodies of parcels, from when a sender makes them until the transport has written them out.
 * A body is either a buffer of its own or content lent by the source. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct usw_loan {
    const void *bytes;
    size_t size;
    /* The rest belongs to the functions below. */
    void *buffer;
    uint64_t seq;
    struct usw_loan *next;
    atomic_bool returned;
} usw_loan;

/* Safe from any thread. */
void usw_loan_return(usw_loan *loan);

/* What all the senders in a process have in buffers. Zero it to start. */
typedef struct usw_budget {
    uint64_t used;
    unsigned senders;
} usw_budget;

/* One sender's loans, oldest first. */
typedef struct usw_loans {
    usw_loan *first, **end;
    usw_budget *budget;
    uint64_t bytes, buffered;
    uint64_t oldest_seq; /* of the content that is lent; 0 if none is */
} usw_loans;

void usw_loans_open(usw_loans *loans, usw_budget *budget);
void usw_loans_close(usw_loans *loans); /* all must have been returned */

/* Takes over a buffer from malloc(). */
usw_loan *usw_loan_buffer(usw_loans *loans, void *buffer, size_t size);
usw_loan *usw_loan_content(usw_loans *loans, const void *bytes, size_t size, uint64_t seq);

/* Forgets those that have been returned. */
void usw_loans_collect(usw_loans *loans);

/* Whether the process is short of buffers, and this sender has more than its share. */
bool usw_loans_over_budget(const usw_loans *loans);
