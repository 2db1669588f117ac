#include "usw/session/probe_data.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "product/feed.h"
#include "usw/session/message.h"

#include <time.h>

/* Noise, so that nothing on the path can compress it. */
static const void *content(void)
{
    static uint64_t words[USW_BODY_MAX / sizeof(uint64_t)];
    if (!words[0])
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = checksum_of(&i, sizeof i);
    return words;
}

static usw_found peek(usw_source *source, pq_error *error)
{
    (void)error;
    return clock_steady() < ((usw_probe_source *)source)->until ? USW_FOUND_PRODUCT : USW_FOUND_END;
}

static void pass(usw_source *source)
{
    ((usw_probe_source *)source)->position.seq = source->product.seq++;
}

static pq_position position(usw_source *source)
{
    return ((usw_probe_source *)source)->position;
}

static bool may_lend(usw_source *source)
{
    (void)source;
    return true;
}

void usw_probe_source_open(usw_probe_source *generated, int64_t until)
{
    *generated = (usw_probe_source){
        .source = {.peek = peek, .pass = pass, .position = position, .may_lend = may_lend},
        .position.queue_id = "probe",
        .until = until};
    usw_product *product = &generated->source.product;
    product->seq = 1;
    product->content = content();
    product->info = (pq_info){.id = "probe",
                              .feed = "",
                              .origin = "",
                              .attributes = "",
                              .feed_mask = FEED_EXP,
                              .size = USW_BODY_MAX,
                              .checksum = checksum_of(product->content, USW_BODY_MAX)};
    product->description = generated->description;
    product->description_size = description_encode(&product->info, generated->description);
}

static pq_status drop_whole(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                            pq_error *error)
{
    (void)sink, (void)products, (void)error;
    *done = count;
    return PQ_OK;
}

static pq_status drop_begun(usw_sink *sink, const usw_product *product, uint64_t offset,
                            pq_error *error)
{
    (void)sink, (void)product, (void)offset, (void)error;
    return PQ_OK;
}

static pq_status drop_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    (void)sink, (void)bytes, (void)size, (void)error;
    return PQ_OK;
}

static pq_status drop_finished(usw_sink *sink, pq_error *error)
{
    (void)sink, (void)error;
    return PQ_OK;
}

usw_sink *usw_probe_sink(void)
{
    static usw_sink drain = {
        .take = drop_whole, .begin = drop_begun, .write = drop_piece, .commit = drop_finished};
    return &drain;
}

int64_t usw_process_time(void)
{
    return clock() * SECOND / CLOCKS_PER_SEC;
}
