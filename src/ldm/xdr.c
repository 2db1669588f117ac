#include "ldm/xdr.h"

#include "base/bytes.h"

#include <endian.h>

uint8_t *xdr_put_word(uint8_t *to, uint32_t word)
{
    store32(to, htobe32(word));
    return to + 4;
}

uint8_t *xdr_put_string(uint8_t *to, const char *text)
{
    size_t length = strlen(text);
    to = mempcpy(xdr_put_word(to, (uint32_t)length), text, length);
    return mempcpy(to, "\0\0\0", xdr_padding(length));
}

uint8_t *xdr_put_time(uint8_t *to, int64_t time)
{
    int64_t fraction = (time % SECOND + SECOND) % SECOND;
    to = xdr_put_word(to, (uint32_t)(time / SECOND - (time % SECOND < 0)));
    return xdr_put_word(to, (uint32_t)fraction);
}

uint8_t *xdr_put_info(uint8_t *to, const pq_info *info)
{
    to = xdr_put_time(to, info->created);
    to = mempcpy(to, info->signature, PQ_SIGNATURE_SIZE);
    to = xdr_put_string(to, info->origin);
    to = xdr_put_word(to, info->feed_mask);
    to = xdr_put_word(to, (uint32_t)info->number);
    to = xdr_put_string(to, info->id);
    return xdr_put_word(to, (uint32_t)info->size);
}

void xdr_get_bytes(xdr_reader *from, void *to, size_t size)
{
    from->bad |= size + xdr_padding(size) > (size_t)(from->end - from->at);
    if (from->bad) {
        memset(to, 0, size);
        return;
    }
    memcpy(to, from->at, size);
    from->at += size + xdr_padding(size);
}

uint32_t xdr_get_word(xdr_reader *from)
{
    uint32_t word;
    xdr_get_bytes(from, &word, sizeof word);
    return be32toh(word);
}

void xdr_get_string(xdr_reader *from, char *to, size_t most)
{
    size_t length = xdr_get_word(from);
    from->bad |= length > most;
    length = from->bad ? 0 : length;
    xdr_get_bytes(from, to, length);
    to[length] = '\0';
}

int64_t xdr_get_time(xdr_reader *from)
{
    int64_t seconds = (int32_t)xdr_get_word(from);
    return seconds * SECOND + (int32_t)xdr_get_word(from);
}

void xdr_get_info(xdr_reader *from, pq_info *info, char id[LDM_ID_MAX + 1],
                  char origin[LDM_ORIGIN_MAX + 1])
{
    *info = (pq_info){
        .id = id, .feed = "", .origin = origin, .attributes = "", .signing = PQ_SIGN_GIVEN};
    info->version = info->created = xdr_get_time(from);
    xdr_get_bytes(from, info->signature, PQ_SIGNATURE_SIZE);
    xdr_get_string(from, origin, LDM_ORIGIN_MAX);
    info->feed_mask = xdr_get_word(from);
    info->number = xdr_get_word(from);
    xdr_get_string(from, id, LDM_ID_MAX);
    info->size = xdr_get_word(from);
}
