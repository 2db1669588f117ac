#include "product/description.h"

#include "base/bytes.h"
#include "base/checksum_inline.h"
#include "base/clock.h"
#include "base/error.h"
#include "product/feed.h"
#include "product/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Then id, feed, origin and attributes, each with a NUL. */
typedef struct __attribute__((packed)) fixed_part {
    uint64_t seal;
    uint8_t hops, digest_kind;
    uint16_t id_length, attributes_length;
    uint8_t feed_length, origin_length;
    uint64_t size, checksum;
    int64_t created, version;
    uint64_t number;
    uint8_t signature[PQ_SIGNATURE_SIZE], digest[PQ_DIGEST_MAX];
    uint32_t feed_mask;
} fixed_part;

_Static_assert(sizeof(fixed_part) + 4 == DESCRIPTION_MIN &&
                   offsetof(fixed_part, hops) == DESCRIPTION_HOPS_AT &&
                   offsetof(fixed_part, size) == DESCRIPTION_SIZE_AT &&
                   offsetof(fixed_part, signature) == DESCRIPTION_SIGNATURE_AT &&
                   offsetof(fixed_part, digest) == DESCRIPTION_DIGEST_AT,
               "part of the file format and the protocol");

static uint64_t seal_of(const char *bytes, size_t size)
{
    return checksum_short(bytes + DESCRIPTION_HOPS_AT + 1, size - DESCRIPTION_HOPS_AT - 1, 0);
}

pq_status description_check(const pq_info *info, pq_error *error)
{
    size_t id_length = strlen(info->id);
    if (id_length == 0 || id_length > PQ_ID_MAX)
        return error_set(error, PQ_INVALID, "an id takes 1 to %d bytes, not %zu", PQ_ID_MAX,
                         id_length);
    if (*info->feed && (info->feed_mask || !feed_name_is_valid(info->feed)))
        return error_set(error, PQ_INVALID, "bad feed \"%.200s\"", info->feed);
    if (strlen(info->origin) > PQ_ORIGIN_MAX)
        return error_set(error, PQ_INVALID, "an origin takes at most %d bytes", PQ_ORIGIN_MAX);
    if (strlen(info->attributes) > PQ_ATTRIBUTES_MAX)
        return error_set(error, PQ_INVALID, "attributes take at most %d bytes", PQ_ATTRIBUTES_MAX);
    if (info->digest_kind > PQ_MD5 || info->signing > PQ_SIGN_GIVEN)
        return error_set(error, PQ_INVALID, "unknown kind of digest or signature");
    return PQ_OK;
}

size_t description_size(const pq_info *info)
{
    return DESCRIPTION_MIN + strlen(info->id) + strlen(info->feed) + strlen(info->origin) +
           strlen(info->attributes);
}

static size_t put_text(char **to, const char *text)
{
    size_t length = (size_t)(stpcpy(*to, text) - *to);
    *to += length + 1;
    return length;
}

size_t description_encode(const pq_info *info, void *to)
{
    fixed_part fixed = {.hops = info->hops,
                        .digest_kind = info->digest_kind,
                        .size = info->size,
                        .checksum = info->checksum,
                        .created = info->created,
                        .version = info->version,
                        .number = info->number,
                        .feed_mask = info->feed_mask};
    memcpy(fixed.signature, info->signature, sizeof fixed.signature);
    memcpy(fixed.digest, info->digest, sizeof fixed.digest);
    char *end = (char *)to + sizeof fixed;
    fixed.id_length = (uint16_t)put_text(&end, info->id);
    fixed.feed_length = (uint8_t)put_text(&end, info->feed);
    fixed.origin_length = (uint8_t)put_text(&end, info->origin);
    fixed.attributes_length = (uint16_t)put_text(&end, info->attributes);
    memcpy(to, &fixed, sizeof fixed);
    size_t size = (size_t)(end - (char *)to);
    store64(to, seal_of(to, size));
    return size;
}

static bool take_text(const char **from, size_t length, const char **text)
{
    *text = *from;
    *from += length + 1;
    return strnlen(*text, length + 1) == length;
}

size_t description_decode(const void *from, size_t available, pq_info *info)
{
    fixed_part fixed;
    if (available < DESCRIPTION_MIN)
        return 0;
    memcpy(&fixed, from, sizeof fixed);
    size_t size = (size_t)DESCRIPTION_MIN + fixed.id_length + fixed.feed_length +
                  fixed.origin_length + fixed.attributes_length;
    if (size > available || fixed.id_length == 0 || fixed.id_length > PQ_ID_MAX ||
        fixed.attributes_length > PQ_ATTRIBUTES_MAX || fixed.digest_kind > PQ_MD5 ||
        fixed.size >> 62 || fixed.seal != seal_of(from, size))
        return 0;
    const char *text = (const char *)from + sizeof fixed;
    if (!take_text(&text, fixed.id_length, &info->id) ||
        !take_text(&text, fixed.feed_length, &info->feed) ||
        !take_text(&text, fixed.origin_length, &info->origin) ||
        !take_text(&text, fixed.attributes_length, &info->attributes) ||
        (fixed.feed_length && (fixed.feed_mask || !feed_name_is_valid(info->feed))))
        return 0;
    info->size = fixed.size;
    info->number = fixed.number;
    info->created = fixed.created;
    info->version = fixed.version;
    info->checksum = fixed.checksum;
    info->feed_mask = fixed.feed_mask;
    info->digest_kind = fixed.digest_kind;
    info->signing = PQ_SIGN_GIVEN;
    info->hops = fixed.hops;
    memcpy(info->signature, fixed.signature, sizeof fixed.signature);
    memcpy(info->digest, fixed.digest, sizeof fixed.digest);
    return load64(fixed.digest) || segment_is_sound(info) ? size : 0;
}

/* Most ids fail the first look, for the text's last byte, which costs far less than a search. */
bool description_id_lacks(const void *from, size_t size, const char *text, size_t length)
{
    const fixed_part *fixed = from;
    const char *id = (const char *)(fixed + 1);
    size_t id_length = fixed->id_length;
    if (id_length > size - DESCRIPTION_MIN || fixed->seal != seal_of(from, size))
        return false;
    return id_length < length ||
           !memchr(id + length - 1, text[length - 1], id_length - length + 1) ||
           (!id[id_length] && !strstr(id, text));
}

uint64_t description_feed_hash(const void *from, size_t size, uint64_t seed)
{
    const fixed_part *fixed = from;
    size_t at = MIN(sizeof *fixed + fixed->id_length + 1, size);
    return checksum_short((const char *)from + at, MIN(fixed->feed_length, size - at),
                          seed ^ fixed->feed_mask);
}

void description_keep(const pq_info *info, uint8_t room[DESCRIPTION_MAX], pq_info *copy)
{
    *copy = *info;
    char *end = (char *)room;
    const char **texts[] = {&copy->id, &copy->feed, &copy->origin, &copy->attributes};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = *texts[i];
        *texts[i] = end;
        put_text(&end, text);
    }
}

const char *attribute_text(const pq_info *info, const char *key, size_t *length)
{
    size_t key_length = strlen(key);
    for (const char *line = info->attributes; line && *line;) {
        if (strncmp(line, key, key_length) == 0 && line[key_length] == '=') {
            *length = strcspn(line + key_length + 1, "\n");
            return line + key_length + 1;
        }
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    *length = 0;
    return NULL;
}

bool attribute_number(const pq_info *info, const char *key, int64_t *value)
{
    size_t length;
    const char *text = attribute_text(info, key, &length);
    if (!length)
        return false;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 0);
    return !errno && end == text + length;
}

static void add_unless_zero(file_attributes *to, const char *key, long value)
{
    size_t used = strlen(to->text);
    if (value)
        snprintf(to->text + used, sizeof to->text - used, "%s=%ld\n", key, value);
}

file_attributes attributes_of_file(const struct stat *status, privacy folders)
{
    file_attributes out = {.mtime =
                               status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec / 1000};
    snprintf(out.text, sizeof out.text, "mtime=%" PRId64 "\nmode=0%o\n", out.mtime,
             status->st_mode & 0777 & ~folders.closed);
    add_unless_zero(&out, "ns", status->st_mtim.tv_nsec % 1000);
    add_unless_zero(&out, "sparse", status->st_blocks < status->st_size / S_BLKSIZE);
    add_unless_zero(&out, "no-group", folders.group_depth);
    add_unless_zero(&out, "no-others", folders.others_depth);
    return out;
}
