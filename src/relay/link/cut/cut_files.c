#include "relay/link/cut/cut_files.h"

#include "base/alloc.h"
#include "pq/arrival.h"
#include "pq/inspect.h"
#include "pq/reader.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct last_segment {
    uint8_t signature[PQ_SIGNATURE_SIZE]; /* the file's */
    uint64_t seq;
} last_segment;

struct cut_files {
    void *tree;
};

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, PQ_SIGNATURE_SIZE);
}

static void add(cut_files *seen, const pq_product *product)
{
    pq_segment segment;
    if (!pq_segment_of(&product->info, &segment) || !segment.last)
        return;
    last_segment *last = must_alloc(1, sizeof *last);
    memcpy(last->signature, pq_segment_file(&product->info).signature, PQ_SIGNATURE_SIZE);
    last_segment **kept = tsearch(last, &seen->tree, compare);
    if (kept)
        (*kept)->seq = product->seq;
    if (!kept || *kept != last)
        free(last);
}

static cut_files *read_all(pq *queue)
{
    cut_files *seen = must_alloc(1, sizeof *seen);
    pq_stats stats;
    pq_reader *reader;
    if (!pq_may_have_segments(queue) || pq_stat(queue, &stats, NULL) != PQ_OK ||
        pq_reader_new(queue, NULL, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS, &reader, NULL) != PQ_OK)
        return seen;
    pq_product product;
    for (pq_status status;
         pq_reader_position(reader).seq < stats.newest_seq &&
         ((status = pq_read(reader, &product, NULL, NULL)) == PQ_OK || status == PQ_GAP);)
        if (status == PQ_OK)
            add(seen, &product);
    pq_reader_close(reader);
    return seen;
}

uint64_t cut_files_seq(cut_files **seen, pq *queue, const uint8_t *signature)
{
    if (!*seen)
        *seen = read_all(queue);
    last_segment **found = tfind(signature, &(*seen)->tree, compare);
    return found ? (*found)->seq : 0;
}

void cut_files_free(cut_files *seen)
{
    if (seen)
        tdestroy(seen->tree, free);
    free(seen);
}
