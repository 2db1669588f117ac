#include "relay/link/ldm/transfer.h"

#include "base/bytes.h"

void ldm_transfer_begin(ldm_transfer *self, bool in_blocks)
{
    *self = (ldm_transfer){.sum = self->sum, .in_blocks = in_blocks};
}

static void begin_record(ldm_transfer *self, const pq_info *info, ldm_outbox *outbox)
{
    uint64_t size = info->size - self->done;
    if (outbox->version == 5)
        size = MIN(size, LDM_VERSION_5_BLOCK);
    ldm_outbox_call(outbox, (ldm_message){.procedure = self->in_blocks ? LDM_BLKDATA : LDM_HEREIS,
                                          .info = *info,
                                          .number = (uint32_t)(self->done / LDM_VERSION_5_BLOCK),
                                          .size = size});
    self->record_end = self->done + size;
}

static bool is_intact(const ldm_transfer *self, const pq_info *info, const void *piece, size_t size)
{
    if (size == info->size)
        return checksum_of(piece, size) == info->checksum;
    if (!self->done)
        checksum_reset(self->sum);
    checksum_add(self->sum, piece, size);
    return self->done + size < info->size || checksum_value(self->sum) == info->checksum;
}

pq_status ldm_transfer_put(ldm_transfer *self, usw_source *source, const pq_info *info,
                           ldm_outbox *outbox, usw_figures *figures, pq_error *error)
{
    size_t start = outbox->end, room = ldm_outbox_room(outbox);
    if (self->done == self->record_end)
        begin_record(self, info, outbox);
    size_t size = MIN(self->record_end - self->done, room);
    uint8_t *to = ldm_outbox_end(outbox);
    if (source->product.content)
        memcpy(to, (const uint8_t *)source->product.content + self->done, size);
    else if (source->read(source, self->done, to, size, error) != PQ_OK)
        return error->status;
    if (!is_intact(self, info, to, size)) {
        outbox->end = start;
        return PQ_DAMAGED;
    }
    figures->bytes += size;
    self->done = self->done + size < info->size ? self->done + size : 0;
    size_t padding = self->done ? 0 : xdr_padding(info->size);
    memset(to + size, 0, padding);
    outbox->end += size + padding;
    return PQ_OK;
}
