/* A hint for each slot, by which products are counted by feed without their records being read.
 *
 * A tag is a hash of the feed, masked with the sequence number and size. One that is stale, lost or
 * was never written names no feed, and then the record is read. So nothing repairs tags, and they
 * need no room of their own: they grow down from the end of the table of free extents, and give way
 * to those. */
#pragma once

#include "pq/file/slot.h"

/* For a product whose record has been written. */
void feed_tag_write(const pq *queue, const slot *entry);
