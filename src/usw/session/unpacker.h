/* Hands the contents of parcels, which are untrusted, to a sink: in order, and verified. */
#pragma once

#include "usw/session/compress.h"
#include "usw/session/session.h"
#include "usw/session/standby.h"

/* A PARCEL message that is waiting its turn. */
typedef struct usw_parcel {
    uint64_t number, turn, options, offset, raw_size;
    pq_position position;
    usw_frame body;
    bool acknowledged;
    size_t description_size;
    uint8_t description[];
} usw_parcel;

typedef enum usw_unpacked {
    USW_UNPACKED,
    USW_NO_ROOM,   /* unpacker->error says why; try the same parcel again */
    USW_ABSENT,    /* a notice is of a product that is not here; try again, or drop the parcel */
    USW_CONTESTED, /* another link is bringing this product; drop the parcel */
    USW_ENDED,     /* the session has */
} usw_unpacked;

typedef struct usw_unpacker {
    /* The owner sets these, having zeroed the rest. */
    usw_sink *sink;
    usw_session *session; /* for its figures and its ending */
    usw_standby *standby;
    uint64_t max_product;
    bool describe;  /* notices are expected, not products */
    bool may_yield; /* to another link, with USW_CONTESTED */

    uint64_t skip; /* the parcel that began the last large product that was already here */
    pq_error error;

    /* The rest belongs to the functions below. */
    const uint8_t *at, *end;
    bool opened;
    enum { UNPACK_IDLE, UNPACK_WRITING, UNPACK_SKIPPING } large;
    uint64_t large_size, large_filled;
    bool large_counted;
    bool written; /* the sink has this parcel's piece */
    usw_expander expander;
    size_t batched, taken;
    usw_product batch[USW_BATCH];
} usw_unpacker;

usw_unpacked usw_unpack(usw_unpacker *unpacker, const usw_parcel *parcel, int64_t now);

/* Forgets the parcel and the large product under way. */
void usw_unpacker_reset(usw_unpacker *unpacker);
void usw_unpacker_close(usw_unpacker *unpacker);
