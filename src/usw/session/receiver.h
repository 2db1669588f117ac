/* The receiving end of a session. It puts parcels back in order within its credit, hands them to
 * its sink, and acknowledges what has been consumed and what is durable. */
#pragma once

#include "base/bytes.h"
#include "usw/session/session.h"

/* The credit that a receiver gives in its HELLO or WELCOME, and the most that it ever gives. */
#define USW_CREDIT_FIRST (256 * KIB)
#define USW_CREDIT_MAX (256 * MIB)

typedef struct usw_receiver_setup {
    /* The two messages that opened the session. They need not outlive the call. */
    const usw_message *hello, *welcome;
    usw_sink *sink;
} usw_receiver_setup;

/* What may change while a session runs. It starts with USW_CREDIT_MAX, and nothing else. */
typedef struct usw_receiver_policy {
    uint64_t credit_max;
    bool may_stand_by; /* the sink has notice() */
    bool rivals;       /* other links may bring the same products */
} usw_receiver_policy;

usw_session *usw_receiver_new(const usw_receiver_setup *setup, int64_t now);
void usw_receiver_set_policy(usw_session *session, usw_receiver_policy policy);

/* Whether it is waiting for its sink to have room. */
bool usw_receiver_is_waiting(const usw_session *session);
