/* The mirror's requests and replies. Each request is answered in turn, by replies that end with
 * DONE, GONE or UNABLE. doc/protocol.md has the layout. */
#pragma once

#include "usw/session/message.h"

enum {
    MIRROR_BLOCK = 512 * 1024, /* replies travel in products of at most this size */
    MIRROR_RANGE = 4096,       /* files that are compared, or listed, at a time */
    MIRROR_REPLY_HEAD = 5,
};

typedef enum mirror_verb { MIRROR_COMPARE = 1, MIRROR_LIST, MIRROR_FETCH } mirror_verb;

typedef struct mirror_request {
    mirror_verb verb;
    uint64_t hash;       /* COMPARE: the sum of the range's fingerprints. FETCH: the file's */
    uint64_t number;     /* COMPARE: how many files the range has. FETCH: the first byte wanted */
    uint8_t copy;        /* FETCH: how many of the peer's copies to pass over */
    const char *id;      /* FETCH: the file's. Otherwise the range is the ids after this one... */
    const char *through; /* ...up to this one; empty: all the rest */
} mirror_request;

typedef enum mirror_reply_kind {
    MIRROR_ENTRY = 1, /* a description: of a file that is listed, or whose bytes follow */
    MIRROR_DATA,
    MIRROR_DONE,   /* a text: the id after which a list goes on, or empty */
    MIRROR_GONE,   /* a text: the file has been replaced or removed since it was listed */
    MIRROR_UNABLE, /* a text: why */
} mirror_reply_kind;

typedef struct mirror_reply {
    mirror_reply_kind kind;
    usw_blob body;
    pq_info info; /* of an ENTRY */
} mirror_reply;

size_t mirror_request_size(const mirror_request *request);
void mirror_request_encode(const mirror_request *request, uint8_t *to);
void mirror_reply_head(mirror_reply_kind kind, size_t size, uint8_t to[MIRROR_REPLY_HEAD]);

/* These take one from the front of untrusted bytes, into which it points. False: it is malformed.
 */
bool mirror_request_decode(usw_blob *rest, mirror_request *request);
bool mirror_reply_decode(usw_blob *rest, mirror_reply *reply);

/* A hash of a file's id, feed, origin and digest; and of an upload's version, since each is kept.
 */
uint64_t mirror_fingerprint(const pq_info *info);
