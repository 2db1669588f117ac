/* The RECEIPTS messages of a held session: each end sends batches of entries from its own store,
 * and says how many of the other's it has stored. They need no credit, and a window of their own
 * bounds them. What an entry says is the mailbox's business: a mirror's are its requests. */
#pragma once

#include "usw/session/message.h"

enum { USW_EXCHANGE_WINDOW = 16 }; /* batches sent but not yet stored */

typedef struct usw_mailbox usw_mailbox;

/* An implementation puts this first in its own struct. No call may wait. A mark is a place in a
 * store, just after an entry. One that keeps no marks needs no resume() or start(); one that only
 * sends, no put() or stored(); one that only receives, no get(). */
struct usw_mailbox {
    /* How far this end has come in the peer's store. False: that is not known yet. */
    bool (*resume)(usw_mailbox *mailbox, int64_t *mark);
    /* How far the peer has come in ours. */
    void (*start)(usw_mailbox *mailbox, int64_t mark);
    /* Copies a batch of the peer's. False: it is malformed. */
    bool (*put)(usw_mailbox *mailbox, usw_blob entries, int64_t mark);
    uint64_t (*stored)(usw_mailbox *mailbox); /* how many of those */
    /* Our next batch, which lasts until the next call. False: there is none for now. */
    bool (*get)(usw_mailbox *mailbox, usw_blob *entries, int64_t *mark);
};

/* Zero it to start. Without a mailbox it sends nothing, and ignores what comes. */
typedef struct usw_exchange {
    usw_mailbox *mailbox;
    bool opened, peer_opened;
    uint64_t sent, peer_stored, received, stored;
} usw_exchange;

/* Returns NULL, or what is wrong with the message. */
const char *usw_exchange_take(usw_exchange *exchange, const usw_message *message);

/* False: there is nothing to send until a message comes, or the mailbox has news. */
bool usw_exchange_next(usw_exchange *exchange, usw_message *message);
