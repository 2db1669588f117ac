/* What the ALLOW lines give a subscriber. The first line that fits decides, and to it is added each
 * line of the subscriber's hold. */
#pragma once

#include "relay/link/access.h"

/* All of it is borrowed. */
typedef struct subscriber {
    const config *settings;
    const peer_identity *who;
    const feed_set *feeds; /* that it asks for; NULL: any */
    const char *name;      /* NULL: it claims no hold */
} subscriber;

/* NULL: it is granted nothing, and the rest may not be called. */
const config_line *subscriber_first_line(const subscriber *peer);

/* The next line that fits it and holds for it, past `after` (may be NULL); or NULL. */
const config_line *subscriber_holding_line(const subscriber *peer, const config_line *after);

/* A text that changes when what it is granted or held does. The caller frees it. */
char *subscriber_terms(const subscriber *peer);

typedef struct subscription {
    /* What is read. This includes lines of the hold that do not admit the peer, so that what they
     * held becomes a gap. */
    selector *selection;
    selector *held;    /* the part that is held, which may be `selection` itself; NULL: no hold */
    selector *allowed; /* the part that it may have; NULL: all */
} subscription;

/* `feeds` and `wanted` are its request. Close *made whatever the result. */
pq_status subscription_open(const subscriber *peer, const char *feeds, const char *wanted,
                            subscription *made, pq_error *error);

/* Narrows it to the part that the peer asks for. PQ_INVALID: that cannot work. */
pq_status subscription_divide(subscription *self, const subscriber *peer, uint64_t number,
                              uint64_t of, pq_error *error);

void subscription_close(subscription *self);
