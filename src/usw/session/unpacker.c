#include "usw/session/unpacker.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "product/gap.h"
#include "product/segment.h"

/* Another link is bringing a product if it has written some of it this recently. */
#define LATELY (400 * MILLISECOND)

static usw_unpacked malformed(usw_unpacker *self, const char *what)
{
    usw_end(&self->session->ending, USW_MALFORMED, "a parcel has %s", what);
    return USW_ENDED;
}

static usw_unpacked bad_checksum(usw_unpacker *self, const char *what)
{
    usw_end(&self->session->ending, USW_BAD_CHECKSUM,
            "%s failed its checksum; the sender will verify its copy, and if this goes on, check "
            "the memory and network of both hosts",
            what);
    return USW_ENDED;
}

/* What a sink's result means for the parcel. */
static usw_unpacked outcome(usw_unpacker *self, pq_status status)
{
    if (status == PQ_OK || status == PQ_DUPLICATE)
        return USW_UNPACKED;
    if (status == PQ_BUSY)
        return USW_NO_ROOM;
    usw_cause cause = status == PQ_INVALID     ? USW_REFUSED
                      : status == PQ_NOT_FOUND ? USW_BROKEN
                                               : USW_FAILED;
    usw_end(&self->session->ending, cause, "%s", self->error.message);
    return USW_ENDED;
}

static void count(usw_unpacker *self, uint64_t size, bool counted, bool duplicate)
{
    usw_figures *figures = &self->session->figures;
    figures->duplicates += counted && duplicate;
    figures->products += counted && !duplicate;
    usw_standby_count(self->standby, size, duplicate);
}

static usw_unpacked hand_over_notices(usw_unpacker *self, int64_t now)
{
    usw_sink *sink = self->sink;
    size_t done = 0;
    pq_status status = sink->notice(sink, self->batch + self->taken, self->batched - self->taken,
                                    &done, &self->error);
    self->taken += done;
    if (done)
        usw_standby_progress(self->standby);
    if (status != PQ_OK || self->taken == self->batched)
        return outcome(self, status);
    if (sink->is_arriving &&
        sink->is_arriving(sink, self->batch[self->taken].info.signature, now - LATELY))
        usw_standby_progress(self->standby);
    return USW_ABSENT;
}

static usw_unpacked hand_over(usw_unpacker *self, int64_t now)
{
    if (self->taken == self->batched)
        return USW_UNPACKED;
    if (self->describe)
        return hand_over_notices(self, now);
    usw_product *products = self->batch + self->taken;
    size_t done = 0;
    pq_status status =
        self->sink->take(self->sink, products, self->batched - self->taken, &done, &self->error);
    for (size_t i = 0; i < done; i++) {
        count(self, products[i].info.size, product_is_counted(&products[i].info),
              products[i].duplicate);
        self->session->figures.bytes += products[i].duplicate ? 0 : products[i].info.size;
        usw_progress_begin(&self->session->figures.large, &products[i].info, products[i].info.size);
    }
    self->taken += done;
    return outcome(self, status);
}

static usw_unpacked describe(usw_unpacker *self, const uint8_t *from, size_t available,
                             usw_product *product)
{
    product->description = from;
    product->description_size = description_decode(from, available, &product->info);
    product->content = NULL;
    product->duplicate = false;
    if (!product->description_size)
        return bad_checksum(self, "a product's description");
    if (!self->describe && product->info.size > self->max_product)
        return malformed(self, "a product larger than was asked for");
    return USW_UNPACKED;
}

static usw_unpacked add_whole(usw_unpacker *self, usw_product *product, const void *content)
{
    if (checksum_of(content, product->info.size) != product->info.checksum)
        return bad_checksum(self, "a product");
    product->content = content;
    self->batched++;
    return USW_UNPACKED;
}

static usw_unpacked read_product(usw_unpacker *self, usw_product *product)
{
    const uint8_t *start = self->at;
    size_t left = (size_t)(self->end - start);
    if (left < USW_RECORD_LEAD)
        return malformed(self, "a product that is cut short");
    if (describe(self, start + USW_RECORD_LEAD, left - USW_RECORD_LEAD, product) != USW_UNPACKED)
        return USW_ENDED;
    size_t size = usw_record_size(product->description_size, product->info.size);
    if (size > left)
        return malformed(self, "a product that is cut short");
    self->at += size;
    return add_whole(self, product, start + USW_RECORD_LEAD + product->description_size);
}

static usw_unpacked read_notice(usw_unpacker *self, usw_product *product)
{
    if (describe(self, self->at, (size_t)(self->end - self->at), product) != USW_UNPACKED)
        return USW_ENDED;
    self->at += product->description_size;
    if (self->end - self->at < USW_NOTICE_TAIL)
        return malformed(self, "a notice that is cut short");
    product->seq = load64(self->at);
    product->inserted = (int64_t)load64(self->at + 8);
    self->at += USW_NOTICE_TAIL;
    self->batched++;
    return USW_UNPACKED;
}

static usw_unpacked unpack_gap(usw_unpacker *self)
{
    pq_gap gap;
    if (self->end - self->at != GAP_SIZE)
        return malformed(self, "a gap of the wrong size");
    if (!gap_decode(self->at, &gap))
        return bad_checksum(self, "a gap");
    pq_status status = self->sink->gap ? self->sink->gap(self->sink, &gap, &self->error) : PQ_OK;
    if (status == PQ_OK) {
        self->session->figures.gaps++;
        self->session->figures.lost += gap.count;
    }
    return outcome(self, status);
}

static usw_unpacked unpack_records(usw_unpacker *self, int64_t now)
{
    usw_unpacked result;
    while ((result = hand_over(self, now)) == USW_UNPACKED && self->at != self->end) {
        self->batched = self->taken = 0;
        while (self->at != self->end && self->batched < USW_BATCH)
            if ((self->describe ? read_notice : read_product)(self, &self->batch[self->batched]) !=
                USW_UNPACKED)
                return USW_ENDED;
    }
    return result;
}

/* The sender has moved on, because it was told to or because it lost the product. */
static void abandon_large(usw_unpacker *self)
{
    if (self->large == UNPACK_WRITING && self->sink->abort)
        self->sink->abort(self->sink);
    self->large = UNPACK_IDLE;
}

static usw_unpacked begin_large(usw_unpacker *self, const usw_parcel *parcel,
                                const usw_product *product, int64_t now)
{
    usw_sink *sink = self->sink;
    if (parcel->offset > product->info.size)
        return malformed(self, "a piece outside its product");
    if (self->may_yield && !parcel->offset && sink->is_arriving &&
        sink->is_arriving(sink, product->info.signature, now - LATELY))
        return USW_CONTESTED;
    pq_status status = sink->begin(sink, product, parcel->offset, &self->error);
    self->large_size = product->info.size;
    self->large_filled = parcel->offset;
    usw_progress_begin(&self->session->figures.large, &product->info,
                       status == PQ_DUPLICATE ? product->info.size : parcel->offset);
    self->large_counted = product_is_counted(&product->info);
    if (status == PQ_OK) {
        self->large = UNPACK_WRITING;
    } else if (status == PQ_DUPLICATE) {
        self->large = UNPACK_SKIPPING;
        self->skip = parcel->number;
        count(self, product->info.size, self->large_counted, true);
    }
    return outcome(self, status);
}

static usw_unpacked commit_large(usw_unpacker *self)
{
    pq_status status = self->sink->commit(self->sink, &self->error);
    if (status != PQ_BUSY)
        self->large = UNPACK_IDLE;
    if (status == PQ_DAMAGED)
        return bad_checksum(self, "a product");
    if (status == PQ_OK || status == PQ_DUPLICATE)
        count(self, self->large_size, self->large_counted, status == PQ_DUPLICATE);
    return outcome(self, status);
}

static usw_unpacked write_piece(usw_unpacker *self, const usw_parcel *parcel)
{
    if (self->written)
        return commit_large(self);
    size_t size = (size_t)(self->end - self->at);
    if (self->large == UNPACK_IDLE || parcel->offset != self->large_filled ||
        size > self->large_size - self->large_filled)
        return malformed(self, "a piece outside its product");
    bool writing = self->large == UNPACK_WRITING;
    usw_sink *sink = self->sink;
    pq_status status = writing && size ? sink->write(sink, self->at, size, &self->error) : PQ_OK;
    if (status != PQ_OK)
        return outcome(self, status);
    self->large_filled += size;
    if (!writing)
        return USW_UNPACKED;
    self->written = true;
    self->session->figures.bytes += size; /* as it comes, so that the link has a rate meanwhile */
    usw_progress_add(&self->session->figures.large, size);
    if (self->large_filled == self->large_size)
        return commit_large(self);
    self->standby->fresh += size;
    return USW_UNPACKED;
}

static usw_unpacked unpack_piece(usw_unpacker *self, const usw_parcel *parcel, int64_t now)
{
    if (self->describe)
        return malformed(self, "content that was not asked for");
    if (!parcel->description_size)
        return write_piece(self, parcel);
    if (self->batched)
        return hand_over(self, now);
    if (self->large == UNPACK_WRITING) /* begun, and then there was no room */
        return write_piece(self, parcel);
    usw_product *product = self->batch;
    usw_unpacked result = describe(self, parcel->description, parcel->description_size, product);
    if (result != USW_UNPACKED)
        return result;
    if (!parcel->offset && product->info.size == (size_t)(self->end - self->at))
        return add_whole(self, product, self->at) == USW_UNPACKED ? hand_over(self, now)
                                                                  : USW_ENDED;
    result = begin_large(self, parcel, product, now);
    return result == USW_UNPACKED ? write_piece(self, parcel) : result;
}

static bool open_parcel(usw_unpacker *self, const usw_parcel *parcel)
{
    usw_blob body = {parcel->body.size ? parcel->body.bytes : "", parcel->body.size};
    if (parcel->raw_size)
        body = (usw_blob){usw_expand(&self->expander, body, parcel->raw_size), parcel->raw_size};
    if (!body.bytes)
        return false;
    self->at = body.bytes;
    self->end = self->at + body.size;
    self->batched = self->taken = 0;
    self->written = false;
    if ((parcel->options & (USW_PIECE | USW_GAP)) != USW_PIECE || parcel->description_size)
        abandon_large(self);
    return self->opened = true;
}

usw_unpacked usw_unpack(usw_unpacker *unpacker, const usw_parcel *parcel, int64_t now)
{
    if (!unpacker->opened && !open_parcel(unpacker, parcel))
        return bad_checksum(unpacker, "a compressed parcel");
    usw_unpacked result = parcel->options & USW_GAP     ? unpack_gap(unpacker)
                          : parcel->options & USW_PIECE ? unpack_piece(unpacker, parcel, now)
                                                        : unpack_records(unpacker, now);
    if (result != USW_UNPACKED)
        return result;
    unpacker->opened = false;
    if (!unpacker->sink->advance)
        return USW_UNPACKED;
    bool caught_up = (parcel->options & USW_CAUGHT_UP) && unpacker->large != UNPACK_WRITING;
    pq_status status =
        unpacker->sink->advance(unpacker->sink, &parcel->position, caught_up, &unpacker->error);
    return outcome(unpacker, status == PQ_BUSY ? PQ_SYSTEM : status);
}

void usw_unpacker_reset(usw_unpacker *unpacker)
{
    abandon_large(unpacker);
    unpacker->opened = false;
}

void usw_unpacker_close(usw_unpacker *unpacker)
{
    usw_expander_close(&unpacker->expander);
}
