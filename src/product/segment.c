#include "product/segment.h"

#include "base/bytes.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define KEY RESERVED_PREFIX "segment="
#define CUT_MOST (8 * MIB)
#define SPLIT_LEAST (4 * KIB)

static const uint8_t zeros[PQ_DIGEST_MAX];

static bool is_reserved_as(const pq_info *info, const char *start)
{
    return memcmp(info->digest, zeros, PQ_DIGEST_MAX) == 0 && info->attributes &&
           strncmp(info->attributes, start, strlen(start)) == 0;
}

bool product_is_reserved(const pq_info *info)
{
    return is_reserved_as(info, RESERVED_PREFIX);
}

bool product_is_counted(const pq_info *info)
{
    pq_segment segment;
    return !product_is_reserved(info) || (pq_segment_of(info, &segment) && segment.last);
}

static char *put_hex(char *to, const void *bytes, size_t size)
{
    *to++ = ' ';
    return hex_encode(to, bytes, size) + 2 * size;
}

size_t segment_write_line(const pq_segment *segment, const pq_info *file,
                          char line[SEGMENT_LINE_MAX])
{
    char *end = line + snprintf(line, SEGMENT_LINE_MAX, KEY "%" PRIu64 " %" PRIu64, segment->offset,
                                segment->total);
    end = put_hex(end, segment->run, PQ_SIGNATURE_SIZE);
    end = put_hex(end, segment->previous, PQ_SIGNATURE_SIZE);
    end = put_hex(end, segment->link, PQ_SIGNATURE_SIZE);
    if (segment->last) {
        end = put_hex(end, &file->checksum, sizeof file->checksum);
        end = put_hex(end, file->signature, PQ_SIGNATURE_SIZE);
        end = put_hex(end, file->digest, PQ_DIGEST_MAX);
    }
    return (size_t)(stpcpy(end, "\n") - line);
}

static bool take_hex(char **from, void *to, size_t size)
{
    char digits[2 * PQ_DIGEST_MAX + 1];
    if (**from != ' ')
        return false;
    text_copy(digits, 2 * size + 1, *from + 1);
    *from += 1 + strlen(digits);
    return hex_decode(to, size, digits);
}

static bool is_possible(const pq_segment *segment)
{
    uint64_t end = segment->offset + segment->size;
    return segment->size && !((segment->offset | segment->size | segment->total | end) >> 62) &&
           (!segment->total || (segment->last ? end == segment->total : end < segment->total)) &&
           (segment->offset || (memcmp(segment->previous, zeros, PQ_SIGNATURE_SIZE) == 0 &&
                                memcmp(segment->run, segment->link, PQ_SIGNATURE_SIZE) == 0));
}

/* A line has one spelling: it must be what would be written for its values. */
static bool parse(const pq_info *info, pq_segment *segment, pq_info *file)
{
    if (!is_reserved_as(info, KEY))
        return false;
    char *at, line[SEGMENT_LINE_MAX];
    *file = *info;
    file->checksum = 0;
    memset(file->signature, 0, PQ_SIGNATURE_SIZE);
    *segment = (pq_segment){.offset = strtoull(info->attributes + strlen(KEY), &at, 10),
                            .size = info->size};
    segment->total = strtoull(at, &at, 10);
    if (!take_hex(&at, segment->run, PQ_SIGNATURE_SIZE) ||
        !take_hex(&at, segment->previous, PQ_SIGNATURE_SIZE) ||
        !take_hex(&at, segment->link, PQ_SIGNATURE_SIZE))
        return false;
    segment->last = *at == ' ';
    if (segment->last && (!take_hex(&at, &file->checksum, sizeof file->checksum) ||
                          !take_hex(&at, file->signature, PQ_SIGNATURE_SIZE) ||
                          !take_hex(&at, file->digest, PQ_DIGEST_MAX)))
        return false;
    size_t length = segment_write_line(segment, file, line);
    if (!is_possible(segment) || strncmp(info->attributes, line, length) != 0)
        return false;
    file->attributes += length;
    file->size = segment->last ? segment->offset + segment->size : segment->total;
    return !segment->last || !product_is_reserved(file);
}

int pq_segment_of(const pq_info *info, pq_segment *segment)
{
    pq_segment unwanted;
    pq_info file;
    return parse(info, segment ? segment : &unwanted, &file);
}

pq_info pq_segment_file(const pq_info *info)
{
    pq_segment segment;
    pq_info file;
    return parse(info, &segment, &file) ? file : *info;
}

bool segment_is_sound(const pq_info *info)
{
    return !is_reserved_as(info, KEY) || pq_segment_of(info, NULL);
}

/* Several must fit at once, so that one is written while others are sent and synced. */
uint64_t segment_cut_size(uint64_t max_product, uint64_t split)
{
    uint64_t most = MIN(max_product / 4, split ? MAX(split, SPLIT_LEAST) : CUT_MOST);
    uint64_t cut = CUT_MOST;
    while (cut > MAX(most, 1))
        cut /= 2;
    return cut;
}

bool segment_must_cut(uint64_t size, uint64_t max_product, uint64_t split)
{
    return size > max_product || (split && size > MAX(split, SPLIT_LEAST));
}
