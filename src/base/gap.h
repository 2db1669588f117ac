/* A gap in the encoding that the queue file and the wire share, and in words. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

enum { GAP_SIZE = 248 };

void gap_encode(const pq_gap *gap, uint8_t to[GAP_SIZE]);

/* Reads untrusted bytes. False if they are malformed. */
bool gap_decode(const uint8_t from[GAP_SIZE], pq_gap *gap);

/* Sets gap->id from a queue's id, a sequence number there, and the gap's reason and count: the
 * same loss, met twice, is one gap. */
void gap_identify(pq_gap *gap, const uint8_t *queue_id, uint64_t seq);

const char *gap_reason_name(uint8_t reason); /* one word, for JSON and metrics */

typedef struct gap_text {
    char text[384];
} gap_text;

/* "up to 1,204 products from ... to ... were evicted from the queue at hub before being read" */
gap_text gap_show(const pq_gap *gap);
