/* The bytes that an action writes for one product: a header or frame, the content as the options
 * leave it, and a trailer. They are handed out in pieces, so memory does not follow their size. */
#pragma once

#include "relay/rules/actions/wmo.h"
#include "relay/rules/match/rule.h"

#include <pqrelay/pq.h>

#include <sys/uio.h>

enum { RECORD_PIECES = 3, RECORD_STRIP_CHUNK = 256 * 1024 };

typedef struct record {
    span body, unread;
    bool strip, begun;
    size_t head_size, tail_size;
    const char *tail;
    uint8_t head[64 + PQ_ID_MAX + PQ_ORIGIN_MAX];
    uint8_t stripped[RECORD_STRIP_CHUNK];
} record;

#define RECORD_TOO_BIG "LDM's header cannot state a size of 4 GiB or more"

/* `options` are those of a plan. False, for RECORD_TOO_BIG. The content is borrowed. */
bool record_make(record *made, rule_action action, unsigned options, const pq_product *product);

/* Fills `pieces`, which last until the next call, and returns their count; 0 at the end. */
int record_next(record *from, struct iovec pieces[RECORD_PIECES]);
void record_rewind(record *from);

/* Drops `size` written bytes from the front of `count` pieces, and returns how many are left. */
int pieces_consume(struct iovec *pieces, int count, size_t size);

typedef struct ldm_description {
    char text[PQ_ID_MAX + 400];
} ldm_description;

/* A product in one line, as LDM logs it: size, creation time, feed, number and id. */
ldm_description ldm_describe(const pq_info *info);
