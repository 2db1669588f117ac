#include "relay/link/ldm/intake.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "ldm/xdr.h"
#include "product/description.h"
#include "product/hasher.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { PIECE = 256 * 1024, PIECES_A_FLUSH = 16 };
enum { LARGE = USW_BATCH }; /* the index of the product in the spool */

#define SPILLED_MAX (512 * MIB)

struct ldm_intake {
    ldm_intake_setup setup;
    hasher *hashing;

    size_t count, done, described;
    size_t gap_count, gaps_done, before_gaps;
    pq_gap gaps[3];

    int spool; /* -1 unless a product is coming in pieces */
    enum { SPOOL_FILLING, SPOOL_FULL, SPOOL_DRAINING } stage;
    uint64_t drained, in_memory, own_spilled;
    uint8_t *piece;

    usw_product products[LARGE + 1];
    struct {
        char id[LDM_ID_MAX + 1], origin[LDM_ORIGIN_MAX + 1];
        uint8_t description[DESCRIPTION_MIN + LDM_ID_MAX + LDM_ORIGIN_MAX];
    } kept[LARGE + 1];
};

ldm_intake *ldm_intake_new(const ldm_intake_setup *setup)
{
    ldm_intake *self = must_alloc(1, sizeof *self);
    self->setup = *setup;
    self->setup.spilled = setup->spilled ? setup->spilled : &self->own_spilled;
    self->spool = -1;
    return self;
}

static void drop_spool(ldm_intake *self)
{
    if (self->spool >= 0)
        close(self->spool);
    self->spool = -1;
    self->stage = SPOOL_FILLING;
    *self->setup.spilled -= self->in_memory;
    self->drained = self->in_memory = 0;
}

void ldm_intake_free(ldm_intake *self)
{
    if (self->stage == SPOOL_DRAINING && self->setup.sink->abort)
        self->setup.sink->abort(self->setup.sink);
    drop_spool(self);
    hasher_free(self->hashing);
    free(self->piece);
    free(self);
}

static usw_product *keep(ldm_intake *self, size_t index, const pq_info *info)
{
    usw_product *product = &self->products[index];
    *product = (usw_product){.info = *info, .seq = info->number, .inserted = info->created};
    text_copy(self->kept[index].id, LDM_ID_MAX + 1, info->id);
    text_copy(self->kept[index].origin, LDM_ORIGIN_MAX + 1, info->origin);
    product->info.id = self->kept[index].id;
    product->info.origin = self->kept[index].origin;
    return product;
}

static void describe(ldm_intake *self, size_t index)
{
    usw_product *product = &self->products[index];
    product->description = self->kept[index].description;
    product->description_size = description_encode(&product->info, self->kept[index].description);
}

void ldm_intake_add(ldm_intake *self, const pq_info *info, const void *content)
{
    keep(self, self->count++, info)->content = content;
}

static pq_status spool_failed(ldm_intake *self, pq_error *error)
{
    error_fill(error, PQ_TOO_BIG, "cannot put it together in %s: %s", self->setup.spool,
               strerror(errno));
    drop_spool(self);
    return PQ_TOO_BIG;
}

/* An LDM neither waits for room nor sends a product again. */
static bool move_to_memory(ldm_intake *self, const pq_info *info, uint64_t written)
{
    if (self->in_memory || info->size > SPILLED_MAX - *self->setup.spilled)
        return false;
    int disk = self->spool;
    *self->setup.spilled += self->in_memory = info->size;
    self->spool = memfd_create("spool", MFD_CLOEXEC);
    bool moved = self->spool >= 0 && (!written || sendfile(self->spool, disk, &(off_t){0},
                                                           written) == (ssize_t)written);
    if (disk >= 0)
        close(disk);
    return moved;
}

static pq_status start_spool(ldm_intake *self, const pq_info *info, pq_error *error)
{
    drop_spool(self);
    self->spool = io_nameless_file(self->setup.spool);
    pq_status status =
        self->spool >= 0 || move_to_memory(self, info, 0) ? PQ_OK : spool_failed(self, error);
    if (status == PQ_OK && !self->hashing)
        status = hasher_new(&self->hashing, error);
    return status == PQ_OK ? hasher_start(self->hashing, info, error) : status;
}

pq_status ldm_intake_add_piece(ldm_intake *self, const pq_info *info, uint64_t offset,
                               const void *bytes, size_t size, pq_error *error)
{
    pq_status status = offset ? PQ_OK : start_spool(self, info, error);
    if (status != PQ_OK)
        return status;
    while (!write_all(self->spool, bytes, size))
        if (!move_to_memory(self, info, offset))
            return spool_failed(self, error);
    hasher_add(self->hashing, bytes, size);
    if (offset + size < info->size)
        return PQ_OK;
    if ((status = hasher_finish(self->hashing, &keep(self, LARGE, info)->info, error)) != PQ_OK)
        return status;
    describe(self, LARGE);
    self->stage = SPOOL_FULL;
    return PQ_OK;
}

void ldm_intake_add_gap(ldm_intake *self, const pq_gap *gap)
{
    assert(self->gap_count < COUNT_OF(self->gaps));
    self->before_gaps = self->count;
    self->gaps[self->gap_count++] = *gap;
}

bool ldm_intake_is_full(const ldm_intake *self)
{
    return self->count == USW_BATCH || self->gap_count || self->stage != SPOOL_FILLING;
}

void ldm_intake_count(ldm_intake *self, uint64_t size, bool duplicate)
{
    usw_figures *figures = self->setup.figures;
    figures->duplicates += duplicate;
    figures->products += !duplicate;
    figures->bytes += duplicate ? 0 : size;
    if (self->setup.standby)
        usw_standby_count(self->setup.standby, size, duplicate);
}

static pq_status flush_products(ldm_intake *self, size_t end, pq_error *error)
{
    if (self->done >= end)
        return PQ_OK;
    usw_sink *sink = self->setup.sink;
    usw_product *first = &self->products[self->done];
    size_t done = 0;
    pq_status status = (self->setup.notices ? sink->notice : sink->take)(
        sink, first, end - self->done, &done, error);
    for (size_t i = 0; i < done; i++)
        ldm_intake_count(self, first[i].info.size, first[i].duplicate);
    self->done += done;
    return status;
}

static pq_status flush_gaps(ldm_intake *self, pq_error *error)
{
    for (; self->gaps_done < self->gap_count; self->gaps_done++) {
        const pq_gap *gap = &self->gaps[self->gaps_done];
        pq_status status = self->setup.sink->gap(self->setup.sink, gap, error);
        if (status == PQ_DUPLICATE)
            continue;
        if (status != PQ_OK)
            return status;
        self->setup.figures->gaps++;
        self->setup.figures->lost += gap->count;
    }
    return PQ_OK;
}

static pq_status drain_spool(ldm_intake *self, pq_error *error)
{
    usw_sink *sink = self->setup.sink;
    self->piece = self->piece ? self->piece : must_alloc(1, PIECE);
    for (unsigned i = 0; self->drained < self->products[LARGE].info.size; i++) {
        if (i == PIECES_A_FLUSH)
            return PQ_AGAIN;
        size_t size = MIN(PIECE, self->products[LARGE].info.size - self->drained);
        if (pread(self->spool, self->piece, size, (off_t)self->drained) != (ssize_t)size)
            return error_system(error, "cannot read a product back from %s", self->setup.spool);
        pq_status status = sink->write(sink, self->piece, size, error);
        if (status != PQ_OK)
            return status;
        self->drained += size;
    }
    return sink->commit(sink, error);
}

static pq_status flush_spool(ldm_intake *self, pq_error *error)
{
    usw_sink *sink = self->setup.sink;
    pq_status status =
        self->stage == SPOOL_FULL ? sink->begin(sink, &self->products[LARGE], 0, error) : PQ_OK;
    if (status == PQ_OK) {
        self->stage = SPOOL_DRAINING;
        status = drain_spool(self, error);
    }
    if (status == PQ_DAMAGED)
        return error_set(error, PQ_NOT_FOUND, "a product was damaged in %s", self->setup.spool);
    if (status != PQ_OK && status != PQ_DUPLICATE)
        return status;
    ldm_intake_count(self, self->products[LARGE].info.size, status == PQ_DUPLICATE);
    drop_spool(self);
    return PQ_OK;
}

static pq_status hash_batch(ldm_intake *self, pq_error *error)
{
    usw_product *one = self->products, *end = one + self->count;
    pq_status status = self->hashing ? PQ_OK : hasher_new(&self->hashing, error);
    for (; status == PQ_OK && one < end; one++)
        status = hasher_run(self->hashing, &one->info, one->content, error);
    return status;
}

static pq_status describe_batch(ldm_intake *self, pq_error *error)
{
    pq_status status = PQ_OK;
    if (self->described < self->count && !self->setup.notices)
        status = hash_batch(self, error);
    while (status == PQ_OK && self->described < self->count)
        describe(self, self->described++);
    return status;
}

pq_status ldm_intake_flush(ldm_intake *self, pq_error *error)
{
    pq_status status = describe_batch(self, error);
    if (status == PQ_OK)
        status = flush_products(self, self->before_gaps, error);
    if (status == PQ_OK)
        status = flush_gaps(self, error);
    if (status == PQ_OK)
        status = flush_products(self, self->count, error);
    if (status == PQ_OK && self->stage != SPOOL_FILLING)
        status = flush_spool(self, error);
    if (status == PQ_OK)
        self->count = self->done = self->described = self->gap_count = self->gaps_done =
            self->before_gaps = 0;
    return status;
}
