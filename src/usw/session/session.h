/* One end of a session, once HELLO and WELCOME have been exchanged: a state machine that takes
 * messages and the time, and returns messages to send. It owns no socket and no clock.
 * sender.h and receiver.h make the two kinds. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "usw/session/exchange.h"
#include "usw/session/message.h"
#include "usw/session/progress.h"
#include "usw/session/send_buffer.h"
#include "usw/session/source_sink.h"

#define USW_NEVER INT64_MAX
#define USW_TIMEOUT_DEFAULT (30 * SECOND)

/* A body that was received. Whoever holds it calls usw_frame_release() once. */
typedef struct usw_frame {
    const void *bytes;
    size_t size;
    void (*release)(void *owner); /* NULL: there is no body */
    void *owner;
} usw_frame;

void usw_frame_release(usw_frame *frame);

/* It lasts until the session's next call. */
typedef struct usw_output {
    usw_message message;
    usw_send_buffer *body; /* may be NULL; return it once its bytes are no longer needed */
    unsigned stream;
} usw_output;

typedef struct usw_ending {
    usw_cause cause; /* 0 while the session goes on */
    bool by_peer;
    char text[1024];
} usw_ending;

/* The first ending counts. */
void usw_end(usw_ending *ending, usw_cause cause, const char *format, ...) PRINTF_LIKE(3, 4);

/* The ending that a BYE tells of, and the BYE that tells of an ending. */
void usw_end_by_peer(usw_ending *ending, const usw_message *bye);
usw_message usw_bye(const usw_ending *ending, uint64_t session);

typedef struct usw_figures {
    uint64_t products, bytes; /* sent; or received and new */
    uint64_t duplicates;
    uint64_t gaps, lost;
    uint64_t wire_bytes; /* of messages, both ways */
    usw_lag lag;
    usw_progress large;
    int64_t rtt;
    uint64_t delivered;       /* bytes of parcels that have reached the receiver */
    unsigned streams, wanted; /* that have joined; that the sender would use */
    bool standby;
    bool blocked;      /* by a held product that is too big */
    bool finished;     /* the last parcel has been consumed */
    char trouble[512]; /* why it is blocked, or has long been waiting for room; else empty */
} usw_figures;

typedef struct usw_session usw_session;

/* The owner reads these, and may call usw_end() on `ending`. */
struct usw_session {
    const struct usw_role *role;
    uint64_t id;
    int64_t timeout, heard;
    int64_t due;   /* when to call usw_session_next() again, if no message or news comes first */
    uint64_t rate; /* the caller's limit, which its owner may change; 0: none */
    usw_figures figures;
    usw_ending ending;
    usw_exchange exchange; /* the owner may give it a mailbox, before any message is taken */
    /* The transport may set these. The call describes each stream, and returns their number. */
    unsigned (*survey)(const void *transport, tcp_figures paths[USW_STREAMS_MAX]);
    const void *transport;
};

/* What a kind of session implements. */
typedef struct usw_role {
    void (*take)(usw_session *session, const usw_message *message, usw_frame *body, int64_t now);
    bool (*next)(usw_session *session, int64_t now, usw_output *output);
    bool (*drained)(usw_session *session);
    void (*free)(usw_session *session);
} usw_role;

/* For a role's constructor. A session starts with one stream. */
usw_session usw_session_start(const usw_role *role, const usw_message *hello, int64_t now);
void usw_session_wake_by(usw_session *session, int64_t time);
int64_t usw_session_heartbeat(const usw_session *session);

/* A HELLO's time-out, within the protocol's bounds. */
int64_t usw_timeout_of(const usw_message *hello);

/* Takes over `body`. Messages of another session are dropped. */
void usw_session_take(usw_session *session, const usw_message *message, usw_frame body,
                      int64_t now);

/* Does a bounded amount of work. False: there is nothing to send until session->due. */
bool usw_session_next(usw_session *session, int64_t now, usw_output *output);

/* The transport queued this many bytes of the last output; 0 if it could not. */
void usw_session_sent(usw_session *session, size_t size);

/* What the kernel knows of its streams. Returns their number; 0 if the transport does not tell. */
unsigned usw_session_tcp_figures(const usw_session *session, tcp_figures paths[USW_STREAMS_MAX]);

/* Whether every send buffer has been returned, so that the session and its source may be freed. */
bool usw_session_drained(usw_session *session);
void usw_session_free(usw_session *session); /* accepts NULL */
