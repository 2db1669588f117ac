/* Reading, beyond what <pqrelay/pq.h> offers.
 *
 * A reader pins the product in hand and a little read-ahead, so that their bytes stay where they
 * are. Pins do not stop eviction, only the reuse of the space: a reader that is overrun meets a
 * gap. PQ_END lets go of all but what pq_reader_keep() names. */
#pragma once

#include "product/position.h"
#include "product/selector.h"

#include <pqrelay/pq.h>

/* A record is this many bytes that bind it to its slot, then description and content. */
enum { PQ_RECORD_BINDING = 8, PQ_RECORD_ALIGN = 8 };

enum {
    /* Check descriptions only. For a reader that ignores content, or whose peer verifies it. */
    PQ_READ_UNVERIFIED = 1,
    /* Return PQ_AGAIN after a run of unselected products, for a caller with other duties. */
    PQ_READ_YIELDING = 2,
    /* Be given segments. Without it, a file that was cut is a PQ_GAP_TOO_BIG, at its last one. */
    PQ_READ_SEGMENTS = 4,
    /* Be given the other reserved products (product/segment.h), which are otherwise passed over. */
    PQ_READ_RESERVED = 8,
    /* A file too large for the queue waits for this reader (write/pace.h), so it must not be
     * inserted by the reader's own thread. */
    PQ_READ_PACING = 16,
    /* Return PQ_AGAIN while a description, or content of up to PQ_SMALL_MAX, is fetched from disk
     * in the background. For larger content, ask pq_reader_is_ready(). */
    PQ_READ_NO_WAIT = 32,
    /* For a peer. It is refused, with PQ_INVALID, rather than take one of the last few places. */
    PQ_READ_GUEST = 64,
};

enum { PQ_SMALL_MAX = 256 * 1024, PQ_READY_MAX = 4 * 1024 * 1024 };

/* Starts at the oldest product. `selection` is borrowed, and may be NULL. */
pq_status pq_reader_new(pq *queue, const selector *selection, unsigned flags, pq_reader **made,
                        pq_error *error);

/* Goes on after `position`; from the oldest if it is not set. What was evicted since is the first
 * thing read, as a gap. For a position that this queue cannot have issued, that is a
 * PQ_GAP_REPLACED gap, and then the oldest product. */
pq_status pq_reader_seek(pq_reader *reader, const pq_position *position, pq_error *error);

/* After that seek: whether a PQ_GAP_REPLACED gap is to be read. */
bool pq_reader_finds_replacement(const pq_reader *reader);

/* Goes on at the first product inserted at or after `since`; INT64_MAX: after the newest. */
pq_status pq_reader_seek_time(pq_reader *reader, int64_t since, pq_error *error);

/* Just after the last thing read or passed over, unselected products included. */
pq_position pq_reader_position(const pq_reader *reader);

/* Just before the product in hand: a seek to here reads it again. */
pq_position pq_reader_position_before(const pq_reader *reader);

/* Keeps the product with this sequence number, and all read after it, pinned and valid across
 * later calls, until a higher number, or 0 for none, is given. It must be pinned now. */
void pq_reader_keep(pq_reader *reader, uint64_t seq);

/* Whether what is pinned is a small enough share of the queue to keep while a peer takes its
 * time. If not, copy. */
bool pq_reader_may_keep(const pq_reader *reader);

/* Whether an insert is waiting for this reader's pins. It signals PQ_EVENT_PRODUCTS. */
bool pq_reader_in_the_way(const pq_reader *reader);

/* Before waiting on a consumer: unpins the read-ahead, and keeps the product in hand. */
void pq_reader_narrow(pq_reader *reader);

/* Whether these bytes of the queue (the first PQ_READY_MAX) can be read without waiting for the
 * disk. If not, they are being fetched: ask again a little later. */
bool pq_reader_is_ready(pq_reader *reader, const void *bytes, size_t size);

/* After PQ_AGAIN: whether it should pause, for the disk or for a peer's slow pattern. */
bool pq_reader_awaits_turn(const pq_reader *reader);

/* Before a long wait: unpins the product in hand too, unless it is kept. */
void pq_reader_rest(pq_reader *reader);

/* Checks the content of a product that is still pinned. PQ_DAMAGED: it has been dropped, and is a
 * gap for whoever reads there, after a seek this reader too. */
pq_status pq_reader_verify(pq_reader *reader, const pq_product *product, pq_error *error);

/* Maps pinned bytes in one step, and reads them from disk if need be. */
void pq_prefetch(const void *bytes, size_t size);
