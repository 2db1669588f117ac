/* A gap in the encoding that the queue file and the wire share, and in words. */
#pragma once

#include <pqrelay/pq.h>

#include <stdbool.h>

enum { GAP_SIZE = 248 };

void gap_encode(const pq_gap *gap, uint8_t to[GAP_SIZE]);

/* Reads untrusted bytes. False if they are malformed. */
bool gap_decode(const uint8_t from[GAP_SIZE], pq_gap *gap);

/* Sets gap->id from a queue's id, a sequence number there, and the gap's reason and count: the
 * same loss, met twice, is one gap. */
void gap_identify(pq_gap *gap, const uint8_t *queue_id, uint64_t seq);

/* Whether a reader missed what the queue that it reads had for it. Not so if that never arrived
 * there, or an operator deleted it. */
bool gap_is_missed(const pq_gap *gap);

/* The gap of a failed action stays in this relay's gap log, so it may name a product. `where` is
 * the rule, and `feeds` holds the last product's id, or the end of a long one. It starts empty. */
pq_gap gap_of_rule(const char *file, unsigned line);
void gap_add_failed(pq_gap *gap, const pq_product *product);
const char *gap_product(const pq_gap *gap); /* "" for any other gap */

const char *gap_reason_name(uint8_t reason); /* one word, for JSON and metrics */

typedef struct gap_text {
    char text[512];
} gap_text;

/* "up to 1,204 products from ... to ... were evicted from the queue at hub before being read" */
gap_text gap_show(const pq_gap *gap);
