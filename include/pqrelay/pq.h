/* libpqrelay: puts products into a pqrelay queue, and reads them out.
 *
 * A queue is one file that any number of processes share. Whichever of them dies, and whenever the
 * power fails, the next call or open recovers it. Caveats:
 *
 * - A product is safe from a power cut only once pq_sync() has returned PQ_OK.
 * - A handle, with its drafts and readers, belongs to one thread at a time, and does not survive
 *   fork(). Open one for each thread. A queue has room for 1024 handles and 1024 readers.
 * - Reading needs write access to the file, since readers pin what they use.
 * - A process stopped inside a call (SIGSTOP, a debugger) can keep the lock, and others then wait.
 *   Ctrl-Z is put off until the lock is free, provided that other threads block SIGTSTP.
 * - The file is mapped: truncating it while it is open raises SIGBUS.
 * - Network file systems are refused.
 */
#ifndef PQRELAY_PQ_H
#define PQRELAY_PQ_H

#include <pqrelay/product.h>
#include <pqrelay/segment.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pq pq;
typedef struct pq_draft pq_draft;
typedef struct pq_reader pq_reader;
typedef struct pq_stream pq_stream;

/* Zero means the default. */
typedef struct pq_limits {
    uint64_t size;        /* bytes for products and their descriptions; 1 GiB */
    uint64_t slots;       /* products at once; follows from the size */
    uint64_t max_product; /* half the size */
    uint64_t history;     /* signatures of evicted products to remember; 4 x slots */
} pq_limits;

/* Makes a queue, fully allocated. A failure leaves no file. PQ_EXISTS: the path is taken. */
pq_status pq_create(const char *path, const pq_limits *limits, pq_error *error);

/* Hears, every few seconds, why a call is still waiting. Return nonzero to give up with PQ_BUSY. */
typedef int pq_notice(void *context, const char *message);

typedef struct pq_options {
    int no_wait;       /* an insert that finds no room returns PQ_BUSY at once */
    pq_notice *notice; /* NULL: wait in silence */
    void *context;
} pq_options;

/* Opens a queue, recovering it if need be. `options` may be NULL. PQ_NOT_FOUND: no such file. */
pq_status pq_open(const char *path, const pq_options *options, pq **opened, pq_error *error);

/* Close the handle's readers, drafts and streams first. Accepts NULL. */
void pq_close(pq *queue);

/* Returns once everything committed so far, by any process, is on disk. */
pq_status pq_sync(pq *queue, pq_error *error);

/* Adds info->size bytes as one product, evicting the oldest as needed; waits while a hold is in
 * the way. Completes *info. PQ_DUPLICATE: it is in the queue already. */
pq_status pq_insert(pq *queue, pq_info *info, const void *content, pq_error *error);

typedef struct pq_item {
    pq_info info;
    const void *content;
    pq_status status; /* set by the call: PQ_OK, PQ_DUPLICATE, or why it did not go in */
    uint64_t seq;     /* set by the call: its sequence number, or that of the original */
} pq_item;

/* Inserts in order, several times faster than singly for small products. PQ_OK: every item went
 * in or was a duplicate. An item that is invalid or too big does not stop the rest; the first such
 * failure is returned. Any other failure stops the batch, and is the status of all that are left.
 */
pq_status pq_insert_batch(pq *queue, pq_item *items, size_t count, pq_error *error);

/* Claims room for one product of info->size bytes, to be filled piece by piece. Nothing is visible
 * until pq_commit(). If the process dies first, the room is reclaimed. *info is copied. */
pq_status pq_reserve(pq *queue, const pq_info *info, pq_draft **made, pq_error *error);

/* Appends to a draft. After a failure, abort it. */
pq_status pq_write(pq_draft *draft, const void *bytes, size_t size, pq_error *error);

/* Makes a full draft visible, and frees the draft whatever the outcome. `seq` may be NULL.
 * PQ_DUPLICATE: *seq is that of the original. */
pq_status pq_commit(pq_draft *draft, uint64_t *seq, pq_error *error);

/* Gives the room back, and frees the draft. Accepts NULL. */
void pq_abort(pq_draft *draft);

/* The next five calls take a file of any size. If it cannot fit whole, or is larger than `split`
 * (0: no limit), it goes in as a run of segments, which may be longer than the queue. A run whose
 * last segment never comes is never taken for a file. PQ_TOO_BIG: nobody could get
 * it, as it is larger than a queue that has no hold and no other handle. */

/* pq_insert() for all of a regular file, whose offset it may move. PQ_INVALID, with a system_errno:
 * it cannot be read, or (EAGAIN) it changed meanwhile. */
pq_status pq_insert_file(pq *queue, pq_info *info, int fd, uint64_t split, pq_error *error);

/* Starts a file that is written piece by piece. *info is copied; a size of 0 means unknown. Then
 * what passes 8 MiB waits in a nameless file beside the queue, until it ends or must be cut. */
pq_status pq_stream_open(pq *queue, const pq_info *info, uint64_t split, pq_stream **opened,
                         pq_error *error);

/* Appends to a stream. After a failure, abort it. */
pq_status pq_stream_write(pq_stream *stream, const void *bytes, size_t size, pq_error *error);

/* Ends the file, and frees the stream whatever the outcome. *info (may be NULL) gets its size,
 * checksum, digest and signature. PQ_DUPLICATE: it, or its last segment, is in the queue already.
 */
pq_status pq_stream_commit(pq_stream *stream, pq_info *info, pq_error *error);

/* Frees the stream. Accepts NULL. */
void pq_stream_abort(pq_stream *stream);

/* A product in the queue. All that it points to is valid until the reader's next call. */
typedef struct pq_product {
    pq_info info;
    const void *content;
    uint64_t seq; /* rises with each insertion, not always by one */
    int64_t inserted;
    const void *description; /* info, encoded as it is stored and sent */
    size_t description_size;
} pq_product;

/* Starts reading the products that match a feed expression and a POSIX extended pattern (NULL:
 * all) and were inserted at or after `since` (0: from the oldest; INT64_MAX: only new ones). */
pq_status pq_reader_open(pq *queue, const char *feeds, const char *pattern, int64_t since,
                         pq_reader **opened, pq_error *error);

/* Accepts NULL. */
void pq_reader_close(pq_reader *reader);

/* From now on, gives this reader segments too: see <pqrelay/segment.h>. Any other reader meets a
 * file that was cut as a PQ_GAP_TOO_BIG. */
void pq_reader_accept_segments(pq_reader *reader);

/* PQ_OK: *product is the next one, verified. PQ_GAP: *gap is set. PQ_END: none for now. */
pq_status pq_read(pq_reader *reader, pq_product *product, pq_gap *gap, pq_error *error);

/* After PQ_END, sleeps until there may be more (PQ_OK), `timeout_ms` has passed (PQ_END; -1: no
 * limit) or a signal handler has run (PQ_INTERRUPTED). */
pq_status pq_wait(pq_reader *reader, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
