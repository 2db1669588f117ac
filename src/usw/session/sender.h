/* The sending end of a session. It sends whatever its source has, as far as credit, the streams
 * and the rates allow, and never waits for one product's acknowledgement before the next. */
#pragma once

#include "usw/session/flow/pacer.h"
#include "usw/session/session.h"

typedef struct usw_sender_setup {
    /* The two messages that opened the session. They need not outlive the call. */
    const usw_message *hello, *welcome;
    usw_source *source; /* already at the receiver's position */
    usw_budget *budget;
    usw_pacer *shared_rate; /* may be NULL */
} usw_sender_setup;

usw_session *usw_sender_new(const usw_sender_setup *setup, int64_t now);

/* Changes the rate that it shares with others. NULL: none. */
void usw_sender_share_rate(usw_session *session, usw_pacer *pacer);

/* Whether it would send at once if its source had something new. */
bool usw_sender_is_waiting(const usw_session *session);
