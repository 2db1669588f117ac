/* A store through the map that needs a new block, on a full disk, raises SIGBUS. So the queue file
 * keeps a block of its own under every byte, as far as its file system allows. */
#pragma once

#include <pqrelay/pq.h>

/* Fills the holes that a copy may have, and ends its sharing of blocks with another file. Needs no
 * lock, and changes no byte. */
pq_status blocks_claim(const pq *queue, pq_error *error);
