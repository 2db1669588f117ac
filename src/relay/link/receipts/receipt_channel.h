/* One held session's receipts and questions, on their way between the link's loop and the thread
 * of receipt_pump.h. It lets only those through that the link may carry. */
#pragma once

#include "relay/link/grant.h"
#include "relay/records/receipt.h"
#include "usw/session/exchange.h"

#include <pthread.h>

typedef struct receipt_batch {
    struct receipt_batch *next;
    int64_t mark;
    size_t size;
    uint8_t entries[USW_ENTRIES_MAX];
} receipt_batch;

typedef struct batch_list {
    receipt_batch *first, *last;
    unsigned count;
} batch_list;

/* What a link carries: the products that all of these take. Each may be NULL, and is borrowed. */
typedef struct link_scope {
    const selector *selections[2];
    const grant *accepted;
} link_scope;

typedef struct receipt_channel {
    usw_mailbox mailbox;
    struct receipt_channel *next;
    char *name;
    bool sends_products; /* so questions go out, and the other kinds come in */
    bool too_old;
    int wake_fd; /* the thread's */

    /* The loop's. */
    link_scope scope;
    receipt_batch *in_hand;

    /* Shared. */
    pthread_mutex_t lock;
    bool resumed, started, closed;
    int64_t resume_mark, read_mark;
    batch_list in, out;
    uint64_t stored;
} receipt_channel;

receipt_channel *receipt_channel_new(const char *name, bool sends_products, link_scope scope,
                                     int wake_fd);
void receipt_channel_free(receipt_channel *channel);

void batch_list_add(batch_list *list, receipt_batch *batch);
receipt_batch *batch_list_take(batch_list *list); /* NULL if it is empty */

/* Decodes the entry at *at, and moves past it. False at the end, or at a malformed one. */
bool batch_next(const receipt_batch *batch, size_t *at, receipt *entry);
