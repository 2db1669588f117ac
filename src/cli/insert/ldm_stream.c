/* Reading what LDM's "PIPE -metadata" writes: a header in the host's byte order, then the content.
 */
#include "base/clock.h"
#include "base/units.h"
#include "cli/insert/inserter.h"

enum {
    AT_SIGNATURE = 4,
    AT_SIZE = 20,
    AT_SECONDS = 24,
    AT_MICROSECONDS = 32,
    AT_FEED = 36,
    AT_NUMBER = 40,
    AT_ID_LENGTH = 44,
    AT_ID = 48, /* then the origin's length, and the origin */
    HEADER_LEAST = 52,
};

/* Small enough to stay in the cache. A larger product goes straight into a draft. */
#define WINDOW (256 * KIB)

typedef struct stream {
    inserter *in;
    size_t start, end; /* of what is unparsed, in the buffer */
    uint64_t offset;   /* of `start`, in the stream */
} stream;

static void advance(stream *input, size_t bytes)
{
    input->start += bytes;
    input->offset += bytes;
}

/* Before anything moves, and before any wait, the products that point into the buffer go in. */
static void compact(stream *input)
{
    inserter_flush(input->in);
    memmove(input->in->buffer, input->in->buffer + input->start, input->end - input->start);
    input->end -= input->start;
    input->start = 0;
}

static bool need(stream *input, size_t bytes)
{
    while (input->end - input->start < bytes) {
        compact(input);
        size_t count = inserter_read_some(input->in, input->in->buffer + input->end,
                                          MAX(WINDOW, bytes) - input->end);
        if (!count)
            return false;
        input->end += count;
    }
    return true;
}

static bool is_well_formed(const uint8_t *header, size_t length)
{
    size_t id_length = load32(header + AT_ID_LENGTH);
    if (id_length > MIN(length - HEADER_LEAST, PQ_ID_MAX))
        return false;
    size_t origin_length = load32(header + AT_ID + id_length);
    return HEADER_LEAST + id_length + origin_length == length && origin_length <= PQ_ORIGIN_MAX &&
           !memchr(header + AT_ID, 0, id_length) && load64(header + AT_SECONDS) < UINT64_C(1) << 40;
}

/* Options that were given override the header, but for the signature. */
static pq_info describe(inserter *in, const uint8_t *header)
{
    pq_info info = in->model;
    size_t id_length = load32(header + AT_ID_LENGTH);
    const uint8_t *origin = header + AT_ID + id_length;
    if (!info.id)
        info.id = inserter_text(in, header + AT_ID, id_length);
    if (!info.origin)
        info.origin = inserter_text(in, origin + 4, load32(origin));
    if (!info.created)
        info.created =
            (int64_t)load64(header + AT_SECONDS) * SECOND + load32(header + AT_MICROSECONDS);
    info.feed_mask = load32(header + AT_FEED);
    info.number = load32(header + AT_NUMBER);
    info.size = load32(header + AT_SIZE);
    memcpy(info.signature, header + AT_SIGNATURE, PQ_SIGNATURE_SIZE);
    return info;
}

static bool take_large(stream *input, size_t header_length)
{
    inserter *in = input->in;
    compact(input);
    pq_info info = describe(in, in->buffer);
    size_t held = input->end - header_length;
    memmove(in->buffer, in->buffer + header_length, held);
    input->end = 0;
    input->offset += header_length + info.size;
    uint64_t unread = inserter_copy(in, &info, held);
    for (size_t count = 1; unread && count; unread -= count)
        count = inserter_read_some(in, in->buffer, MIN(unread, WINDOW));
    return !unread;
}

/* False at the end. */
static bool take_product(stream *input, bool *malformed)
{
    inserter *in = input->in;
    if (!need(input, sizeof(uint32_t)))
        return false;
    size_t length = load32(in->buffer + input->start);
    *malformed = length < HEADER_LEAST || length > HEADER_LEAST + PQ_ID_MAX + PQ_ORIGIN_MAX;
    if (*malformed || !need(input, length) ||
        (*malformed = !is_well_formed(in->buffer + input->start, length)))
        return false;
    size_t size = load32(in->buffer + input->start + AT_SIZE);
    if (length + size > INSERTER_BUFFER)
        return take_large(input, length);
    if (!need(input, length + size))
        return false;
    pq_info info = describe(in, in->buffer + input->start);
    inserter_add(in, &info, in->buffer + input->start + length);
    advance(input, length + size);
    return true;
}

void inserter_ldm_stream(inserter *in)
{
    inserter_begin_endless();
    stream input = {.in = in};
    bool malformed = false;
    while (!in->halted && take_product(&input, &malformed)) {
    }
    inserter_flush(in);
    if (malformed)
        inserter_fail(in,
                      "stdin: no valid header at byte %s: it must be what LDM's \"PIPE -metadata\" "
                      "writes, without -nodata",
                      show_count(input.offset).text);
    else if (input.start < input.end && !in->halted)
        inserter_fail(in, "stdin ended inside the product that starts at byte %s",
                      show_count(input.offset).text);
}
