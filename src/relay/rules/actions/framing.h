/* The bytes that an action writes for one product: a header or frame, the content as the options
 * leave it, and a trailer. They are handed out in pieces, so memory does not follow their size. */
#pragma once

#include "relay/rules/actions/wmo.h"
#include "relay/rules/match/rule.h"

#include <pqrelay/pq.h>

#include <sys/uio.h>

enum { FRAMING_PIECES = 3, FRAMING_STRIP_CHUNK = 256 * 1024 };

typedef struct framing {
    span body, unread;
    bool strip, begun;
    size_t head_size, tail_size;
    const char *tail;
    uint8_t head[64 + PQ_ID_MAX + PQ_ORIGIN_MAX];
    uint8_t stripped[FRAMING_STRIP_CHUNK];
    bool is_spooled; /* set by the owner: the content is a mapped file of any size */
} framing;

#define FRAMING_TOO_BIG "LDM's header cannot state a size of 4 GiB or more"

/* `options` are those of a plan. False, for FRAMING_TOO_BIG. The content is borrowed. */
bool framing_make(framing *made, rule_action action, unsigned options, const pq_product *product);

/* Fills `pieces`, which last until the next call, and returns their count; 0 at the end. */
int framing_next(framing *from, struct iovec pieces[FRAMING_PIECES]);
void framing_rewind(framing *from);

/* Drops `size` written bytes from the front of `count` pieces, and returns how many are left. */
int pieces_consume(struct iovec *pieces, int count, size_t size);

typedef struct ldm_description {
    char text[PQ_ID_MAX + 400];
} ldm_description;

/* A product in one line, as LDM logs it: size, creation time, feed, number and id. */
ldm_description ldm_describe(const pq_info *info);
