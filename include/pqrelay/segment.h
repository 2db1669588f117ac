/* Segments: a file that is too large for a queue travels as a run of products, each with the file's
 * own id, feed and version. Included by <pqrelay/pq.h>. */
#ifndef PQRELAY_SEGMENT_H
#define PQRELAY_SEGMENT_H

#include <pqrelay/product.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pq_segment {
    uint8_t run[PQ_SIGNATURE_SIZE];      /* the same in all segments of one run */
    uint8_t link[PQ_SIGNATURE_SIZE];     /* stands for the content up to here */
    uint8_t previous[PQ_SIGNATURE_SIZE]; /* the link of the byte before; zeros at offset 0 */
    uint64_t offset, size;               /* size is never 0; their sum is below 2^62 */
    uint64_t total;                      /* the file's size; 0 if its origin did not know */
    int last;
} pq_segment;

/* Nonzero if the product is a segment. `segment` may be NULL. */
int pq_segment_of(const pq_info *info, pq_segment *segment);

/* The description that a segment's file would have had whole. Only the last segment knows its
 * checksum, digest and signature: any other gives zeros for them, and `total` as the size. The
 * strings are those of *info. For a product that is no segment, it is a copy of *info. */
pq_info pq_segment_file(const pq_info *info);

enum { PQ_RUN_SPANS = 16 };

/* What has come of one run, in any order. Zero it. It has no pointers, so it can be saved. */
typedef struct pq_run {
    uint8_t id[PQ_SIGNATURE_SIZE]; /* pq_segment.run */
    uint64_t total;                /* as in its segments */
    uint64_t size;                 /* the file's, once the last segment has come; else 0 */
    uint64_t bytes;                /* that have come */
    uint64_t count;                /* of spans, which are in order, with a hole between each two */
    struct pq_span {
        uint64_t start, end;
        uint8_t previous[PQ_SIGNATURE_SIZE], link[PQ_SIGNATURE_SIZE];
    } spans[PQ_RUN_SPANS];
} pq_run;

/* PQ_OK: write the segment's content at its offset. Otherwise the run is unchanged. PQ_DUPLICATE:
 * those bytes have come already. PQ_INVALID: it is of another run or another content, or it would
 * leave too many holes. */
pq_status pq_run_add(pq_run *run, const pq_segment *segment, pq_error *error);

/* Nonzero once every byte has come, and the last segment. */
int pq_run_is_whole(const pq_run *run);

#ifdef __cplusplus
}
#endif

#endif
