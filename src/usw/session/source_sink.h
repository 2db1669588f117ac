/* Where a sender's products come from, and where a receiver's go. An implementation puts the
 * usw_source or usw_sink first in its own struct. No call may wait. */
#pragma once

#include "product/position.h"

#include <pqrelay/product.h>

#include <stddef.h>

typedef struct usw_product {
    pq_info info;
    const void *description; /* info, encoded */
    size_t description_size;
    const void *content; /* NULL in a notice, in a product that comes in pieces, or to be read() */
    uint64_t seq;        /* in the sender's queue; known to a receiver only in a notice */
    int64_t inserted;    /* likewise */
    const void *record;  /* where it lies as the wire would have it, if it does */
    bool duplicate;      /* set by a sink */
} usw_product;

typedef struct usw_lag {
    uint64_t products, bytes;
    int64_t age;
} usw_lag;

typedef enum usw_found {
    USW_FOUND_PRODUCT,
    USW_FOUND_GAP,
    USW_FOUND_NOTHING, /* for now */
    USW_FOUND_NOT_YET, /* still looking: ask again at once */
    USW_FOUND_END,     /* there will be no more */
    USW_FOUND_FAULT,
} usw_found;

typedef struct usw_source usw_source;

struct usw_source {
    /* What peek() found. */
    usw_product product;
    pq_gap gap;
    bool resting; /* with USW_FOUND_NOT_YET: it waits for its turn or the disk, so ask again a
                     little later */

    /* Finds the same thing until pass(), unless a product is lost while in hand. */
    usw_found (*peek)(usw_source *source, pq_error *error);
    void (*pass)(usw_source *source);
    /* Just before what peek() finds. Always set. */
    pq_position (*position)(usw_source *source);

    /* The rest may be NULL, if the source has no use for them. */

    /* All up to here is on the receiver's disk. The position is the peer's word. */
    pq_status (*acknowledge)(usw_source *source, const pq_position *position, pq_error *error);
    /* Copies from the product in hand, if it has no `content`. */
    pq_status (*read)(usw_source *source, uint64_t offset, void *to, size_t size, pq_error *error);
    /* Whether this much of the content in hand can be read with no wait. If not, it is `resting`.
     */
    bool (*is_ready)(usw_source *source, uint64_t offset, size_t size);
    /* These bytes are about to be sent. */
    void (*prefetch)(const void *bytes, size_t size);
    /* Whether the product in hand may be lent rather than copied. */
    bool (*may_lend)(usw_source *source);
    /* Content is lent from the product `seq` onwards; 0: none is. */
    void (*keep)(usw_source *source, uint64_t seq);
    /* Turns the product in hand into a gap; of a run, only the last, and the rest are passed.
     * False: it is too big but held, and stays in hand. */
    bool (*forfeit)(usw_source *source, pq_gap_reason reason);
    /* Goes back. Nothing is lent. */
    pq_status (*seek)(usw_source *source, const pq_position *position, pq_error *error);
    usw_lag (*lag)(usw_source *source, const pq_position *after);
};

static inline bool usw_source_is_ready(usw_source *source, uint64_t offset, size_t size)
{
    return !source->is_ready || source->is_ready(source, offset, size);
}

typedef struct usw_sink usw_sink;

enum { USW_BATCH = 256 }; /* the most products in one call */

/* PQ_BUSY from take(), begin(), write(), commit() or gap() means "no room yet": the same call is
 * made again later. Other failures end the session: PQ_INVALID as a refusal, PQ_NOT_FOUND as one
 * worth starting again. */
struct usw_sink {
    /* Whole products, verified. *done counts those dealt with, whatever the result. */
    pq_status (*take)(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                      pq_error *error);

    /* A product in pieces, resumed if `offset` is not 0. begin() and commit() may give
     * PQ_DUPLICATE, and commit() gives PQ_DAMAGED if the content fails its checksum. A product
     * that is under way when the session ends is left to the sink. */
    pq_status (*begin)(usw_sink *sink, const usw_product *product, uint64_t offset,
                       pq_error *error);
    pq_status (*write)(usw_sink *sink, const void *bytes, size_t size, pq_error *error);
    pq_status (*commit)(usw_sink *sink, pq_error *error);

    /* The rest may be NULL, if the sink has no use for them. */

    void (*abort)(usw_sink *sink);

    /* Descriptions. *done counts the leading ones that need not be fetched. */
    pq_status (*notice)(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                        pq_error *error);
    /* Whether another link has brought part of this product after `since`. */
    bool (*is_arriving)(usw_sink *sink, const uint8_t *signature, int64_t since);

    pq_status (*gap)(usw_sink *sink, const pq_gap *gap, pq_error *error);

    /* All up to `position` has been handed over. */
    pq_status (*advance)(usw_sink *sink, const pq_position *position, bool caught_up,
                         pq_error *error);
    /* Sets *position if some position is on disk, and lowers *due if it should be asked again at
     * some time. */
    pq_status (*durable)(usw_sink *sink, int64_t now, pq_position *position, int64_t *due,
                         pq_error *error);
};
