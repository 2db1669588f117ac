/* Turns a stream of untrusted bytes into messages, in a buffer of fixed size: whatever length the
 * peer claims, nothing is allocated for it. Content too large for the buffer comes in pieces. */
#pragma once

#include "ldm/message.h"

enum { LDM_INPUT_LEAST = 32 * 1024 };

typedef struct ldm_input {
    ldm_storage storage; /* of the last message */
    /* The rest belongs to the functions below. In the buffer, start..joined is the current record
     * without its marks, and raw..end is as it came. */
    uint8_t *bytes;
    size_t capacity, start, joined, raw, end;
    size_t fragment_left, content_left;
    bool last_fragment, decoded, begun, zmtp;
} ldm_input;

/* A record of up to half the capacity always comes whole. */
void ldm_input_open(ldm_input *input, size_t capacity);
void ldm_input_close(ldm_input *input);
void ldm_input_grow(ldm_input *input, size_t capacity); /* ends the life of messages' data */

/* Where to put more bytes. There is always room once ldm_input_next() has given PQ_AGAIN. It ends
 * the life of earlier messages' data. */
uint8_t *ldm_input_room(ldm_input *input, size_t *size);
void ldm_input_add(ldm_input *input, size_t size);

/* PQ_AGAIN: it needs more bytes. PQ_INVALID: the stream is not LDM's protocol, and is of no more
 * use. Pass the same *message each time. */
pq_status ldm_input_next(ldm_input *input, ldm_message *message, pq_error *error);

/* Whether the stream began as ZeroMQ's do, and so as a pqrelay's own protocol does. */
bool ldm_input_is_zmtp(const ldm_input *input);

/* Whether part of a record has come, and not its end. */
bool ldm_input_is_partial(const ldm_input *input);
