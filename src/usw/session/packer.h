/* Makes parcels of what a source has: records for many small things, or a piece of one large
 * product. What cannot be sent becomes a gap. */
#pragma once

#include "base/checksum.h"
#include "usw/session/compress.h"
#include "usw/session/session.h"

typedef struct usw_packer {
    /* The owner sets these, having zeroed the rest. */
    usw_source *source;
    usw_session *session; /* for its figures and its ending */
    usw_send_buffers *buffers;
    uint64_t max_product;
    bool describe, careful, compress, segments;
    struct usw_partial {
        usw_token signature;
        uint64_t checksum, size; /* size 0: the receiver has none */
    } partial;

    usw_found found; /* what stopped the last parcel; a product or gap means that more is ready */
    uint64_t first_piece; /* the parcel that began the product under way; 0 if there is none */

    /* The rest belongs to the functions below. */
    uint64_t seq, offset;
    uint64_t checked_seq, checked;
    checksum *sum;
    usw_compressor compressor;
} usw_packer;

/* Fills in the parcel with this number, with about `capacity` bytes at most. Its position is left
 * to the caller. False if there was nothing to put in it. */
bool usw_pack(usw_packer *packer, uint64_t number, size_t capacity, usw_output *parcel);

/* Passes the product under way without sending the rest. */
void usw_packer_skip(usw_packer *packer);

/* Forgets the product under way, after a seek. */
void usw_packer_reset(usw_packer *packer);
void usw_packer_close(usw_packer *packer);
