#include "relay/rules/actions/framing.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "ldm/xdr.h"
#include "relay/rules/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#define SPOOL_WINDOW (4 * MIB)

#define SPIPE_SYNC UINT64_C(0x1DFCCF1A)
#define SPIPE_TAIL "\x03\x1e"

static bool is_kept(uint8_t byte)
{
    return byte == '\n' || (byte >= 0x20 && byte != 0x7f);
}

static uint64_t body_size(const framing *made)
{
    if (!made->strip)
        return span_size(made->body);
    uint64_t size = 0;
    for (const uint8_t *at = made->body.start; at < made->body.end; at++)
        size += is_kept(*at);
    return size;
}

static void put(framing *made, const void *bytes, size_t size)
{
    memcpy(made->head + made->head_size, bytes, size);
    made->head_size += size;
}

static void put32(framing *made, uint64_t value)
{
    put(made, &(uint32_t){(uint32_t)value}, 4);
}

static void put64(framing *made, uint64_t value)
{
    put(made, &value, 8);
}

static void put_string(framing *made, const char *text)
{
    put32(made, strlen(text));
    put(made, text, strlen(text));
}

static int64_t microseconds(const pq_info *info)
{
    return (info->created % SECOND + SECOND) % SECOND;
}

static int64_t seconds(const pq_info *info)
{
    return info->created / SECOND - (info->created % SECOND < 0);
}

/* LDM has no dotted feeds. */
static uint32_t ldm_mask(const pq_info *info)
{
    return info->feed_mask ? info->feed_mask : FEED_EXP;
}

static bool put_metadata(framing *made, const pq_info *info)
{
    uint64_t size = body_size(made);
    put32(made, 52 + strlen(info->id) + strlen(info->origin));
    put(made, info->signature, PQ_SIGNATURE_SIZE);
    put32(made, size);
    put64(made, (uint64_t)seconds(info));
    put32(made, (uint64_t)microseconds(info));
    put32(made, ldm_mask(info));
    put32(made, info->number);
    put_string(made, info->id);
    put_string(made, info->origin);
    return size <= UINT32_MAX;
}

static void put_spipe_frame(framing *made, const pq_info *info)
{
    made->tail = SPIPE_TAIL;
    made->tail_size = strlen(SPIPE_TAIL);
    put64(made, SPIPE_SYNC);
    put64(made, strlen(info->id));
    put(made, info->id, strlen(info->id));
    put64(made, info->size + made->tail_size);
}

static bool put_xdr_frame(framing *made, const pq_info *info)
{
    made->tail = "\0\0\0";
    made->tail_size = xdr_padding(info->size);
    pq_info sent = *info;
    sent.feed_mask = ldm_mask(info);
    made->head_size = (size_t)(xdr_put_info(made->head, &sent) - made->head);
    return info->size <= UINT32_MAX;
}

bool framing_make(framing *made, rule_action action, unsigned options, const pq_product *product)
{
    const uint8_t *content = product->content;
    made->body = (span){content, content + product->info.size};
    if (options & OPTION_REMOVEWMO)
        made->body = wmo_body(made->body);
    made->strip = options & OPTION_STRIP;
    made->head_size = made->tail_size = 0;
    bool fits = true;
    if (action == ACTION_SPIPE)
        put_spipe_frame(made, &product->info);
    else if (action == ACTION_XPIPE)
        fits = put_xdr_frame(made, &product->info);
    else if (options & (OPTION_METADATA | OPTION_NODATA))
        fits = put_metadata(made, &product->info);
    if (options & OPTION_NODATA)
        made->body.end = made->body.start;
    framing_rewind(made);
    return fits;
}

void framing_rewind(framing *from)
{
    from->unread = from->body;
    from->begun = false;
}

/* Gives the end of the window that is to be read, and lets go of the pages of the one before. */
static const uint8_t *next_window(const framing *from)
{
    const uint8_t *at = from->unread.start;
    size_t into = (uintptr_t)at % SPOOL_WINDOW;
    if (!into && (size_t)(at - from->body.start) >= SPOOL_WINDOW)
        madvise((void *)(at - SPOOL_WINDOW), SPOOL_WINDOW, MADV_DONTNEED);
    return at + MIN(SPOOL_WINDOW - into, span_size(from->unread));
}

static struct iovec next_content(framing *from)
{
    span taken = from->unread;
    if (from->is_spooled)
        taken.end = next_window(from);
    if (!from->strip) {
        from->unread.start = taken.end;
        return (struct iovec){(void *)taken.start, span_size(taken)};
    }
    size_t size = 0;
    for (; taken.start < taken.end && size < FRAMING_STRIP_CHUNK; taken.start++) {
        from->stripped[size] = *taken.start;
        size += is_kept(*taken.start);
    }
    from->unread.start = taken.start;
    return (struct iovec){from->stripped, size};
}

int framing_next(framing *from, struct iovec pieces[FRAMING_PIECES])
{
    if (from->begun && !span_size(from->unread))
        return 0;
    int count = 0;
    if (!from->begun && from->head_size)
        pieces[count++] = (struct iovec){from->head, from->head_size};
    from->begun = true;
    pieces[count] = next_content(from);
    count += pieces[count].iov_len > 0;
    if (!span_size(from->unread) && from->tail_size)
        pieces[count++] = (struct iovec){(void *)from->tail, from->tail_size};
    return count;
}

int pieces_consume(struct iovec *pieces, int count, size_t size)
{
    int left = 0;
    for (int i = 0; i < count; i++) {
        size_t taken = MIN(size, pieces[i].iov_len);
        size -= taken;
        if (taken < pieces[i].iov_len)
            pieces[left++] =
                (struct iovec){(char *)pieces[i].iov_base + taken, pieces[i].iov_len - taken};
    }
    return left;
}

ldm_description ldm_describe(const pq_info *info)
{
    ldm_description line;
    char created[32];
    struct tm fields;
    strftime(created, sizeof created, "%Y%m%d%H%M%S", gmtime_r(&(time_t){seconds(info)}, &fields));
    snprintf(line.text, sizeof line.text, "%10" PRIu64 " %s.%06" PRId64 " %s %03" PRIu64 "  %s",
             info->size, created, microseconds(info), feed_show(info).text, info->number, info->id);
    return line;
}
