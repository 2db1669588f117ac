#include "relay/common/set_list.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "product/description.h"
#include "product/segment.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PART_KEY RESERVED_PREFIX "members"

enum { NAME_AT = 16 };

/* Exactly so many, in hex, a space apart. */
static bool read_numbers(const pq_info *info, const char *key, uint64_t *numbers, size_t count)
{
    size_t length;
    const char *text = attribute_text(info, key, &length), *at = text;
    for (size_t i = 0; text && i < count; i++) {
        char *end;
        if ((i && *at++ != ' ') || !isxdigit((unsigned char)*at))
            return false;
        numbers[i] = strtoull(at, &end, 16);
        at = end;
    }
    return text && at == text + length;
}

bool set_summary_of(const pq_info *info, set_summary *summary)
{
    uint64_t numbers[4];
    if (!read_numbers(info, "set", numbers, COUNT_OF(numbers)))
        return false;
    *summary = (set_summary){numbers[0], numbers[1], numbers[2], numbers[3]};
    return true;
}

void set_summary_write(const set_summary *summary, char line[SET_LINE_MAX])
{
    snprintf(line, SET_LINE_MAX, "set=%" PRIx64 " %" PRIx32 " %" PRIx32 " %" PRIx64 "\n",
             summary->list, (uint32_t)summary->parts, (uint32_t)summary->count, summary->sum);
}

size_t set_prefix_length(const char *id)
{
    const char *slash = strrchr(id, '/');
    return slash ? (size_t)(slash - id) + 1 : 0;
}

uint64_t set_member_hash(const set_member *member)
{
    return checksum_seeded(member->name, strlen(member->name), member->checksum);
}

size_t set_member_size(const set_member *member)
{
    return NAME_AT + strlen(member->name) + 1;
}

void set_member_write(const set_member *member, uint8_t *to)
{
    store64(to, (uint64_t)member->version);
    store64(to + 8, member->checksum);
    memcpy(to + NAME_AT, member->name, strlen(member->name) + 1);
}

size_t set_member_read(const uint8_t *from, size_t available, set_member *member)
{
    if (available <= NAME_AT || !from[NAME_AT] ||
        !memchr(from + NAME_AT, 0, MIN(available - NAME_AT, PQ_ID_MAX + 1)))
        return 0;
    *member = (set_member){(const char *)from + NAME_AT, (int64_t)load64(from), load64(from + 8)};
    return set_member_size(member);
}

void set_part_write(uint64_t list, uint64_t part, char line[SET_LINE_MAX])
{
    snprintf(line, SET_LINE_MAX, PART_KEY "=%" PRIx64 " %" PRIx64 "\n", list, part);
}

bool set_part_read(const pq_product *product, uint64_t *list, uint64_t *part)
{
    uint64_t numbers[2], size = product->info.size;
    if (!read_numbers(&product->info, PART_KEY, numbers, COUNT_OF(numbers)) ||
        numbers[1] >= SET_PARTS_MAX || !size || size > SET_PART_MAX)
        return false;
    *list = numbers[0];
    *part = numbers[1];
    set_member member;
    for (size_t at = 0, step; at < size; at += step)
        if (!(step = set_member_read((const uint8_t *)product->content + at, size - at, &member)))
            return false;
    return true;
}
