/* The link's messages: a head of tagged fields, and for a parcel a body. doc/protocol.md gives the
 * layout and says which fields each message has. */
#pragma once

#include "base/bytes.h"
#include "net/tcp_info.h"
#include "product/description.h"
#include "product/position.h"

enum {
    USW_VERSION = 1,
    USW_HEAD_MAX = 64 * 1024,
    USW_BODY_MAX = 1024 * 1024,
    USW_GRANT_MAX = 32 * 1024,
    USW_ENTRIES_MAX = 48 * 1024,
    USW_TOKEN_SIZE = 16,
    USW_WINDOW_PARCELS = 2048, /* unconsumed at once; products are batched beyond that */
};

typedef enum usw_type {
    USW_HELLO = 1,
    USW_WELCOME,
    USW_JOIN,
    USW_PARCEL,
    USW_ACK,
    USW_BEAT,
    USW_BYE,
    USW_RECEIPTS,
} usw_type;

/* What the end that connects wants. */
typedef enum usw_purpose {
    USW_SUBSCRIBE = 1,
    USW_PUSH,
    USW_PING,
    USW_PROBE_DOWN,
    USW_PROBE_UP,
    USW_MIRROR,
} usw_purpose;

enum {
    USW_CAN_ZSTD = 1,
    USW_CAN_STREAMS = 2,
    USW_CAN_RECEIPTS = 4,
    USW_CAN_SEGMENTS = 8, /* a receiver's, if its sink takes reserved products */
    USW_CAN_CHANGE_RATE = 16,
    USW_CAPABILITIES = USW_CAN_ZSTD | USW_CAN_STREAMS | USW_CAN_RECEIPTS | USW_CAN_CHANGE_RATE,
};

/* Bits of `options`. */
enum {
    USW_ONE_OFF = 1,     /* moves no hold, and leaves no cursor */
    USW_NEED_HOLD = 2,   /* refuse the subscription rather than serve it unheld */
    USW_HELD = 4,        /* the sender waits for durable acknowledgements */
    USW_DESCRIBE = 8,    /* descriptions only */
    USW_CAREFUL = 16,    /* a checksum failed: verify each product before sending it */
    USW_COMPRESS = 32,   /* compress parcels where it gains */
    USW_FINITE = 64,     /* send only what is there now */
    USW_PIECE = 128,     /* the body is part of one product */
    USW_CAUGHT_UP = 256, /* the sender had nothing more */
    USW_LAST = 512,      /* and never will in this session */
    USW_GAP = 1024,      /* the body is a gap */
    USW_REWIND = 2048,   /* start at `since`, if that is before the position */
};

/* Why a session ended. */
typedef enum usw_cause {
    USW_CLOSED = 1, /* done, or stopping */
    USW_REFUSED,
    USW_SILENT,
    USW_BROKEN,
    USW_MALFORMED,
    USW_BAD_CHECKSUM,
    USW_SUPERSEDED,
    USW_FAILED, /* an end's own queue or disk */
} usw_cause;

/* Otherwise a body is records: notices under USW_DESCRIBE, else whole products. A product's record
 * has a lead and padding that mean nothing, so that a run of them can leave straight from a queue.
 */
enum { USW_RECORD_LEAD = 8, USW_RECORD_ALIGN = 8, USW_NOTICE_TAIL = 16 };

static inline size_t usw_record_size(size_t description_size, uint64_t size)
{
    return round_up(USW_RECORD_LEAD + description_size + size, USW_RECORD_ALIGN);
}

typedef struct usw_blob {
    const void *bytes;
    size_t size;
} usw_blob;

typedef struct usw_token {
    uint8_t bytes[USW_TOKEN_SIZE];
} usw_token;

usw_token usw_token_make(void); /* random */

typedef uint64_t usw_number;
typedef int64_t usw_time;
typedef const char *usw_text;

/* X(tag, name, C type, form on the wire, most bytes). Zero or NULL means absent. */
#define USW_FIELDS(X)                                                                              \
    X(1, version, usw_number, FIXED, 8)                                                            \
    X(2, capabilities, usw_number, FIXED, 8)                                                       \
    X(3, purpose, usw_number, FIXED, 8)                                                            \
    X(4, options, usw_number, FIXED, 8)                                                            \
    X(5, name, usw_text, TEXT, PQ_ORIGIN_MAX + 1)                                                  \
    X(6, instance, usw_token, FIXED, USW_TOKEN_SIZE)                                               \
    X(7, token, usw_token, FIXED, USW_TOKEN_SIZE)                                                  \
    X(8, feeds, usw_text, TEXT, 4096)                                                              \
    X(9, pattern, usw_text, TEXT, 4096)                                                            \
    X(10, grant, usw_text, TEXT, USW_GRANT_MAX)                                                    \
    X(11, position, pq_position, FIXED, 48)                                                        \
    X(12, since, usw_time, TIME, 8)                                                                \
    X(13, ago, usw_time, TIME, 8)                                                                  \
    X(14, until, usw_time, TIME, 8)                                                                \
    X(15, partial, usw_token, FIXED, PQ_SIGNATURE_SIZE)                                            \
    X(16, partial_checksum, usw_number, FIXED, 8)                                                  \
    X(17, offset, usw_number, FIXED, 8)                                                            \
    X(18, max_product, usw_number, FIXED, 8)                                                       \
    X(19, credit, usw_number, FIXED, 8)                                                            \
    X(20, streams, usw_number, FIXED, 8)                                                           \
    X(21, rate, usw_number, FIXED, 8)                                                              \
    X(22, timeout, usw_time, TIME, 8)                                                              \
    X(23, number, usw_number, FIXED, 8)                                                            \
    X(24, turn, usw_number, FIXED, 8)                                                              \
    X(25, rtt, usw_time, TIME, 8)                                                                  \
    X(26, raw_size, usw_number, FIXED, 8)                                                          \
    X(27, description, usw_blob, BLOB, DESCRIPTION_MAX)                                            \
    X(28, consumed, usw_number, FIXED, 8)                                                          \
    X(29, arrived, usw_blob, BLOB, 8 * USW_WINDOW_PARCELS)                                         \
    X(30, durable, pq_position, FIXED, 48)                                                         \
    X(31, skip, usw_number, FIXED, 8)                                                              \
    X(32, duplicates, usw_number, FIXED, 8)                                                        \
    X(33, lag_products, usw_number, FIXED, 8)                                                      \
    X(34, lag_bytes, usw_number, FIXED, 8)                                                         \
    X(35, lag_age, usw_time, TIME, 8)                                                              \
    X(36, cause, usw_number, FIXED, 8)                                                             \
    X(37, text, usw_text, TEXT, 1024)                                                              \
    X(38, paths, usw_blob, BLOB, USW_STREAMS_MAX * sizeof(tcp_figures))                            \
    X(39, millicores, usw_number, FIXED, 8)                                                        \
    X(40, entries, usw_blob, BLOB, USW_ENTRIES_MAX)                                                \
    X(41, part, usw_number, FIXED, 8)                                                              \
    X(42, parts, usw_number, FIXED, 8)                                                             \
    X(43, waited, usw_time, TIME, 8)

typedef struct usw_message {
    uint8_t type; /* a usw_type, or one of a later version, which is ignored */
    uint64_t session;
#define X(tag, name, type, form, most) type name;
    USW_FIELDS(X)
#undef X
} usw_message;

static inline bool usw_caller_sends(const usw_message *hello)
{
    return hello->purpose == USW_PUSH || hello->purpose == USW_PROBE_UP;
}

/* Returns the head's size. Text past its field's limit is cut. */
size_t usw_encode(const usw_message *message, uint8_t head[USW_HEAD_MAX]);

/* Reads untrusted bytes. Texts and blobs point into `head`. */
pq_status usw_decode(const void *head, size_t size, usw_message *message, pq_error *error);
