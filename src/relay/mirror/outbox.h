/* What passes between the serving loop and the thread that answers one mirror: batches of requests
 * one way, and blocks of replies the other. Only the thread's calls wait. */
#pragma once

#include "relay/mirror/wire.h"

typedef struct outbox outbox;

typedef struct outbox_block {
    struct outbox_block *next;
    uint64_t seq, checksum;
    size_t size;
    uint8_t bytes[];
} outbox_block;

/* Both sides must leave it; the second frees it. */
pq_status outbox_new(outbox **made, pq_error *error);
void outbox_leave(outbox *box);

/* For the loop. The descriptor is readable when a block is ready, or a batch has been taken. */
int outbox_fd(const outbox *box);
void outbox_put_batch(outbox *box, usw_blob requests);
uint64_t outbox_batches_taken(const outbox *box);
outbox_block *outbox_take_block(outbox *box); /* NULL if none is ready */
void outbox_recycle(outbox *box, outbox_block *block);

/* For the thread. The first sends what has been written, and gives a batch that lasts until the
 * next call; false once the loop has left. */
bool outbox_next_batch(outbox *box, usw_blob *requests);
bool outbox_is_left(const outbox *box);

/* Room for the body of a reply: at least `least` bytes, and *most (may be NULL) in all. */
uint8_t *outbox_begin(outbox *box, size_t least, size_t *most);
void outbox_end(outbox *box, mirror_reply_kind kind, size_t size);

void outbox_text(outbox *box, mirror_reply_kind kind, const char *text);
void outbox_entry(outbox *box, const pq_info *info);
