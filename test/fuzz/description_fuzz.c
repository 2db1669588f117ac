/* Descriptions, and what their attributes say of segments and sets. On the wire a seal keeps
 * mutations from getting this far, so it is put right here. The input is a run of descriptions,
 * each after its size (16 bits); what follows one is tried as its content. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "product/description.h"
#include "product/segment.h"
#include "relay/common/set_list.h"

#include <assert.h>
#include <stdlib.h>

enum { SEALED_FROM = DESCRIPTION_HOPS_AT + 1 };

static void check_spans(const pq_run *run)
{
    uint64_t bytes = 0;
    assert(run->count && run->count <= PQ_RUN_SPANS);
    for (const struct pq_span *span = run->spans; span < run->spans + run->count; span++) {
        assert(span->start < span->end && (span == run->spans || span[-1].end < span->start));
        assert(!run->size || span->end <= run->size);
        bytes += span->end - span->start;
    }
    assert(bytes == run->bytes && !pq_run_is_whole(run) == (bytes != run->size));
}

static void add_segment(const pq_info *info, pq_run *run)
{
    pq_segment segment;
    if (!pq_segment_of(info, &segment))
        return;
    assert(!segment.last || pq_segment_file(info).size == segment.offset + segment.size);
    pq_run before = *run;
    if (pq_run_add(run, &segment, NULL) != PQ_OK) {
        assert(!memcmp(&before, run, sizeof before));
        return;
    }
    check_spans(run);
    assert(pq_run_add(run, &segment, NULL) == PQ_DUPLICATE);
}

static void examine(uint8_t *bytes, size_t size, const uint8_t *rest, size_t left, pq_run *run)
{
    static uint8_t again[DESCRIPTION_MAX];
    pq_product product = {.content = rest};
    store64(bytes, checksum_of(bytes + SEALED_FROM, size - SEALED_FROM));
    if (description_decode(bytes, size, &product.info) != size)
        return;
    assert(description_encode(&product.info, again) == size && !memcmp(bytes, again, size));
    add_segment(&product.info, run);
    attribute_number(&product.info, "mtime", &(int64_t){0});
    set_summary_of(&product.info, &(set_summary){0});
    if (product.info.size <= left)
        set_part_read(&product, &(uint64_t){0}, &(uint64_t){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    pq_run run = {0};
    for (size_t at = 2, length; at <= size; at += length + 2) {
        length = load16(data + at - 2);
        if (length < SEALED_FROM || length > size - at)
            break;
        uint8_t *copy = memcpy(must_alloc(length, 1), data + at, length);
        examine(copy, length, data + at + length, size - at - length, &run);
        free(copy);
    }
    return 0;
}
