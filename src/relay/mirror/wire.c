#include "relay/mirror/wire.h"

#include "base/checksum.h"
#include "product/description.h"

enum { COPY_AT = 1, HASH_AT = 2, NUMBER_AT = 10, TEXTS_AT = 18 };

size_t mirror_request_size(const mirror_request *request)
{
    return TEXTS_AT + strlen(request->id) + 1 + strlen(request->through) + 1;
}

void mirror_request_encode(const mirror_request *request, uint8_t *to)
{
    to[0] = (uint8_t)request->verb;
    to[COPY_AT] = request->copy;
    store64(to + HASH_AT, request->hash);
    store64(to + NUMBER_AT, request->number);
    stpcpy(stpcpy((char *)to + TEXTS_AT, request->id) + 1, request->through);
}

void mirror_reply_head(mirror_reply_kind kind, size_t size, uint8_t to[MIRROR_REPLY_HEAD])
{
    to[0] = (uint8_t)kind;
    store32(to + 1, (uint32_t)size);
}

/* NULL if there are not so many. */
static const uint8_t *take(usw_blob *rest, size_t size)
{
    const uint8_t *start = rest->bytes;
    if (size > rest->size)
        return NULL;
    *rest = (usw_blob){start + size, rest->size - size};
    return start;
}

static const char *take_text(usw_blob *rest)
{
    size_t length = strnlen(rest->bytes, rest->size);
    return length > PQ_ID_MAX ? NULL : (const char *)take(rest, length + 1);
}

bool mirror_request_decode(usw_blob *rest, mirror_request *request)
{
    const uint8_t *head = take(rest, TEXTS_AT);
    if (!head || head[0] < MIRROR_COMPARE || head[0] > MIRROR_FETCH)
        return false;
    *request = (mirror_request){.verb = (mirror_verb)head[0],
                                .copy = head[COPY_AT],
                                .hash = load64(head + HASH_AT),
                                .number = load64(head + NUMBER_AT)};
    return (request->id = take_text(rest)) && (request->through = take_text(rest));
}

bool mirror_reply_decode(usw_blob *rest, mirror_reply *reply)
{
    const uint8_t *head = take(rest, MIRROR_REPLY_HEAD);
    if (!head || head[0] < MIRROR_ENTRY || head[0] > MIRROR_UNABLE)
        return false;
    reply->kind = (mirror_reply_kind)head[0];
    reply->body.size = load32(head + 1);
    if (!(reply->body.bytes = take(rest, reply->body.size)))
        return false;
    usw_blob body = reply->body;
    if (reply->kind == MIRROR_ENTRY)
        return body.size && description_decode(body.bytes, body.size, &reply->info) == body.size;
    return reply->kind == MIRROR_DATA || (take_text(&body) && !body.size);
}

uint64_t mirror_fingerprint(const pq_info *info)
{
    uint64_t hash = checksum_seeded(info->digest, sizeof info->digest, info->feed_mask);
    hash = checksum_seeded(info->feed, strlen(info->feed), hash);
    hash = checksum_seeded(info->origin, strlen(info->origin), hash);
    hash = checksum_seeded(info->id, strlen(info->id), hash);
    uint8_t version[8];
    store64(version, (uint64_t)info->version);
    return product_is_upload(info) ? checksum_seeded(version, sizeof version, hash) : hash;
}
