/* Invariants:
 *
 * - A parcel is one gap, one piece, or a run of whole records, and parcels keep the source's order.
 * - The source is passed only when all of a thing is in parcels, or the receiver has said that it
 *   has it. So the source's position is always a true one for the parcel just made.
 * - `first_piece` is not 0 exactly while a product is under way, and `seq` and `offset` then say
 *   which and how far. If the source has something else in hand, that product is abandoned, and
 *   the receiver sees so from the next parcel.
 * - Only the first product to go in pieces can be resumed, and only if both its signature and its
 *   checksum are those of the receiver's partial one.
 * - Lent bytes are kept from before the source moves past them until the transport returns them.
 *   Whatever is not lent is copied before the source moves.
 * - No reserved product goes, even as a notice, to a receiver that has not asked for them.
 */
#include "usw/session/packer.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"
#include "product/gap.h"
#include "product/segment.h"

#include <stdio.h>
#include <stdlib.h>

/* From this size a product has parcels of its own. Less than LEND_MIN is copied, not lent. */
#define PIECES_MIN (256 * KIB)
#define LEND_MIN (64 * KIB)
#define CHECK_STEP (4 * MIB)

static void block(usw_packer *packer, const pq_info *info)
{
    usw_figures *figures = &packer->session->figures;
    char id[200];
    figures->blocked = true;
    text_escape(id, sizeof id, info->id);
    if (product_is_reserved(info))
        snprintf(figures->trouble, sizeof figures->trouble,
                 "held file \"%s\" is in segments, and the receiver's release is too old to take "
                 "them; upgrade the receiver, or release the hold",
                 id);
    else
        snprintf(
            figures->trouble, sizeof figures->trouble,
            "held product \"%s\" is %s, and the receiver takes at most %s; upgrade the "
            "receiver, enlarge its queue or max-product= (pqrelay resize), or release the hold",
            id, show_size(info->size).text, show_size(packer->max_product).text);
}

/* Checks a step's worth of the product in hand. PQ_AGAIN: there is more of it. */
static pq_status check_content(usw_packer *packer, const usw_product *product)
{
    if (!packer->sum && !(packer->sum = checksum_new()))
        return PQ_OK;
    if (packer->checked_seq != product->seq) {
        checksum_reset(packer->sum);
        packer->checked_seq = product->seq;
        packer->checked = 0;
    }
    size_t size = MIN(product->info.size - packer->checked, CHECK_STEP);
    if (!usw_source_is_ready(packer->source, packer->checked, size))
        return PQ_AGAIN;
    checksum_add(packer->sum, (const uint8_t *)product->content + packer->checked, size);
    packer->checked += size;
    if (packer->checked < product->info.size)
        return PQ_AGAIN;
    return checksum_value(packer->sum) == product->info.checksum ? PQ_OK : PQ_DAMAGED;
}

/* Whether the product in hand can go as it is. If not, it is forfeited or waited for. */
static usw_found vet(usw_packer *packer)
{
    usw_source *source = packer->source;
    const usw_product *product = &source->product;
    pq_gap_reason reason = 0;
    bool unwanted = !packer->segments && product_is_reserved(&product->info);
    if (unwanted && !pq_segment_of(&product->info, NULL)) { /* no file, so no loss */
        source->pass(source);
        return USW_FOUND_NOT_YET;
    }
    if (product->info.hops >= PQ_HOPS_MAX) {
        reason = PQ_GAP_HOPS;
    } else if (packer->describe && !unwanted) {
        return USW_FOUND_PRODUCT;
    } else if (unwanted || product->info.size > packer->max_product) {
        reason = PQ_GAP_TOO_BIG;
    } else if (packer->careful && product->content) {
        pq_status status = check_content(packer, product);
        if (status == PQ_AGAIN)
            return USW_FOUND_NOT_YET;
        reason = status == PQ_OK ? 0 : PQ_GAP_DAMAGED;
    }
    if (!reason)
        return USW_FOUND_PRODUCT;
    if (source->forfeit && source->forfeit(source, reason))
        return USW_FOUND_NOT_YET;
    block(packer, &product->info);
    return USW_FOUND_NOTHING;
}

static usw_found look(usw_packer *packer)
{
    usw_source *source = packer->source;
    pq_error error;
    usw_found found = source->peek(source, &error);
    if (found == USW_FOUND_FAULT)
        usw_end(&packer->session->ending, USW_FAILED, "%s", error.message);
    if (found != USW_FOUND_NOT_YET &&
        (found != USW_FOUND_PRODUCT || source->product.seq != packer->seq))
        packer->first_piece = 0;
    return packer->found = found == USW_FOUND_PRODUCT ? vet(packer) : found;
}

static void copy_content(usw_packer *packer, uint64_t offset, void *to, size_t size)
{
    usw_source *source = packer->source;
    pq_error error;
    if (source->product.content)
        memcpy(to, (const uint8_t *)source->product.content + offset, size);
    else if (size && source->read(source, offset, to, size, &error) != PQ_OK)
        usw_end(&packer->session->ending, USW_FAILED, "%s", error.message);
}

static bool compress_into(usw_packer *packer, const void *bytes, size_t size, usw_output *parcel)
{
    size_t squeezed_size = size;
    void *squeezed =
        packer->compress ? usw_compress(&packer->compressor, bytes, &squeezed_size) : NULL;
    if (!squeezed)
        return false;
    parcel->message.raw_size = size;
    parcel->body = usw_send_buffer_own(packer->buffers, squeezed, squeezed_size);
    return true;
}

static void attach_buffer(usw_packer *packer, void *buffer, size_t size, usw_output *parcel)
{
    if (!size || packer->session->ending.cause || compress_into(packer, buffer, size, parcel))
        free(buffer);
    else
        parcel->body = usw_send_buffer_own(packer->buffers, must_resize(buffer, size, 1), size);
}

static bool may_lend(usw_source *source)
{
    return source->may_lend && source->may_lend(source);
}

static void keep(usw_packer *packer, uint64_t seq)
{
    if (packer->source->keep)
        packer->source->keep(packer->source, seq);
}

static void attach_body(usw_packer *packer, const void *bytes, size_t size, uint64_t seq,
                        usw_output *parcel)
{
    if (packer->source->prefetch)
        packer->source->prefetch(bytes, size);
    if (!packer->session->ending.cause && !compress_into(packer, bytes, size, parcel))
        parcel->body = usw_send_buffer_lend(packer->buffers, bytes, size, seq);
    keep(packer, packer->buffers->oldest_seq);
}

static void attach_piece(usw_packer *packer, size_t size, usw_output *parcel)
{
    usw_source *source = packer->source;
    const uint8_t *content = source->product.content;
    if (size >= LEND_MIN && may_lend(source)) {
        attach_body(packer, content + packer->offset, size, source->product.seq, parcel);
        return;
    }
    if (source->prefetch)
        source->prefetch(content + packer->offset, size);
    void *buffer = must_resize(NULL, size + 1, 1);
    copy_content(packer, packer->offset, buffer, size);
    attach_buffer(packer, buffer, size, parcel);
}

static bool is_partly_there(const usw_packer *packer, const pq_info *info)
{
    const struct usw_partial *partial = &packer->partial;
    return partial->size && partial->size <= info->size && partial->checksum == info->checksum &&
           !memcmp(partial->signature.bytes, info->signature, PQ_SIGNATURE_SIZE);
}

/* False if its bytes are not ready. */
static bool pack_piece(usw_packer *packer, uint64_t number, size_t capacity, usw_output *parcel)
{
    usw_source *source = packer->source;
    const usw_product *product = &source->product;
    if (!packer->first_piece)
        packer->offset = is_partly_there(packer, &product->info) ? packer->partial.size : 0;
    size_t size = MIN(product->info.size - packer->offset, capacity);
    if (!usw_source_is_ready(source, packer->offset, size)) {
        packer->found = USW_FOUND_NOT_YET;
        return false;
    }
    if (!packer->first_piece) {
        packer->first_piece = number;
        packer->seq = product->seq;
        packer->partial.size = 0;
        usw_progress_begin(&packer->session->figures.large, &product->info, packer->offset);
        parcel->message.description = (usw_blob){product->description, product->description_size};
    }
    parcel->message.options |= USW_PIECE;
    parcel->message.offset = packer->offset;
    attach_piece(packer, size, parcel);
    packer->offset += size;
    packer->session->figures.bytes += size;
    usw_progress_add(&packer->session->figures.large, size);
    if (packer->offset == product->info.size) {
        packer->session->figures.products += product_is_counted(&product->info);
        usw_packer_skip(packer);
    }
    return true;
}

static size_t record_size(const usw_packer *packer)
{
    const usw_product *product = &packer->source->product;
    return packer->describe ? product->description_size + USW_NOTICE_TAIL
                            : usw_record_size(product->description_size, product->info.size);
}

static bool goes_in_pieces(const usw_packer *packer, size_t capacity)
{
    const pq_info *info = &packer->source->product.info;
    return !packer->describe && info->size &&
           (packer->first_piece || info->size >= PIECES_MIN || record_size(packer) > capacity ||
            is_partly_there(packer, info));
}

static void write_record(usw_packer *packer, uint8_t *to)
{
    const usw_product *product = &packer->source->product;
    if (packer->describe) {
        to = mempcpy(to, product->description, product->description_size);
        store64(to, product->seq);
        store64(to + 8, (uint64_t)product->inserted);
        return;
    }
    store64(to, 0);
    store64(to + record_size(packer) - USW_RECORD_ALIGN, 0);
    to = mempcpy(to + USW_RECORD_LEAD, product->description, product->description_size);
    copy_content(packer, 0, to, product->info.size);
}

/* Counts the record in hand into *used, and moves on. True if the next can follow it. */
static bool pass_record(usw_packer *packer, size_t *used, size_t capacity)
{
    *used += record_size(packer);
    if (!packer->describe) {
        const pq_info *info = &packer->source->product.info;
        packer->session->figures.products += product_is_counted(info);
        packer->session->figures.bytes += info->size;
        usw_progress_begin(&packer->session->figures.large, info, info->size);
    }
    packer->source->pass(packer->source);
    return look(packer) == USW_FOUND_PRODUCT && !packer->session->ending.cause &&
           !goes_in_pieces(packer, capacity) && *used + record_size(packer) <= capacity;
}

/* Records that lie one after another at the source are lent as they are, if there are enough. */
static void pack_records(usw_packer *packer, size_t capacity, usw_output *parcel)
{
    usw_source *source = packer->source;
    const uint8_t *run = !packer->describe && may_lend(source) ? source->product.record : NULL;
    uint64_t first = source->product.seq;
    size_t used = 0;
    bool more = true;
    if (run && !packer->buffers->oldest_seq)
        keep(packer, first);
    while (run && more && source->product.record == run + used && may_lend(source))
        more = pass_record(packer, &used, capacity);
    if (used >= (more ? MAX(capacity / 4, LEND_MIN) : LEND_MIN)) {
        attach_body(packer, run, used, first, parcel);
        return;
    }

    /* The first record goes in even if the parcel is meant to be smaller than a description. */
    uint8_t *buffer = must_resize(NULL, more ? MAX(capacity, record_size(packer)) : used, 1);
    if (run) {
        memcpy(buffer, run, used);
        keep(packer, packer->buffers->oldest_seq);
    }
    while (more) {
        write_record(packer, buffer + used);
        more = pass_record(packer, &used, capacity);
    }
    attach_buffer(packer, buffer, used, parcel);
}

static void pack_gap(usw_packer *packer, usw_output *parcel)
{
    usw_source *source = packer->source;
    uint8_t *buffer = must_resize(NULL, GAP_SIZE, 1);
    gap_encode(&source->gap, buffer);
    parcel->message.options |= USW_GAP;
    parcel->body = usw_send_buffer_own(packer->buffers, buffer, GAP_SIZE);
    packer->session->figures.gaps++;
    packer->session->figures.lost += source->gap.count;
    source->pass(source);
}

bool usw_pack(usw_packer *packer, uint64_t number, size_t capacity, usw_output *parcel)
{
    packer->session->figures.blocked = false;
    packer->session->figures.trouble[0] = '\0';
    usw_found found = look(packer);
    if (found != USW_FOUND_PRODUCT && found != USW_FOUND_GAP)
        return false;
    if (found == USW_FOUND_GAP)
        pack_gap(packer, parcel);
    else if (!goes_in_pieces(packer, capacity))
        pack_records(packer, capacity, parcel);
    else if (!pack_piece(packer, number, capacity, parcel))
        return false;
    return !packer->session->ending.cause;
}

void usw_packer_skip(usw_packer *packer)
{
    packer->first_piece = 0;
    packer->source->pass(packer->source);
}

void usw_packer_reset(usw_packer *packer)
{
    packer->first_piece = packer->checked_seq = packer->partial.size = 0;
}

void usw_packer_close(usw_packer *packer)
{
    if (packer->sum)
        checksum_free(packer->sum);
    usw_compressor_close(&packer->compressor);
}
