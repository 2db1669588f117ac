#include "relay/records/receipt.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "product/feed.h"

enum {
    KIND_AT = 2,
    REASON_AT = 3,
    MASK_AT = 4,
    SIGNATURE_AT = 8,
    DIGEST_AT = 24,
    ISSUED_AT = 56,
    TIME_AT = 64,
    ARCHIVE_AT = 72,
    INODE_AT = 88,
    CTIME_AT = 96,
    REPEATS_AT = 104,
};

/* So that a peer's time can be shown, and added to. */
#define TIME_MOST (DAY * 365 * 8000)

static const size_t text_limits[] = {PQ_ID_MAX, PQ_FEED_MAX, PQ_ORIGIN_MAX, RECEIPT_TEXT_MAX};

receipt receipt_about(receipt_kind kind, const pq_info *info, const char *relay)
{
    receipt entry = {.kind = kind,
                     .id = info->id,
                     .feed = info->feed,
                     .feed_mask = info->feed_mask,
                     .relay = relay,
                     .text = ""};
    memcpy(entry.signature, info->signature, sizeof entry.signature);
    memcpy(entry.digest, info->digest, sizeof entry.digest);
    return entry;
}

pq_info receipt_info(const receipt *entry)
{
    pq_info info = {.id = entry->id,
                    .feed = entry->feed,
                    .feed_mask = entry->feed_mask,
                    .origin = "",
                    .attributes = ""};
    memcpy(info.signature, entry->signature, sizeof info.signature);
    memcpy(info.digest, entry->digest, sizeof info.digest);
    return info;
}

/* A copy is made after its original was last changed, while one file's ctime only rises. */
bool receipt_may_be_of_inode(const receipt *entry, uint64_t inode, int64_t ctime)
{
    return entry->inode && entry->inode == inode && ctime >= entry->ctime;
}

size_t receipt_encode(const receipt *entry, uint8_t to[RECEIPT_SIZE_MAX])
{
    to[KIND_AT] = (uint8_t)entry->kind;
    to[REASON_AT] = (uint8_t)entry->reason;
    store32(to + MASK_AT, entry->feed_mask);
    memcpy(to + SIGNATURE_AT, entry->signature, sizeof entry->signature);
    memcpy(to + DIGEST_AT, entry->digest, sizeof entry->digest);
    store64(to + ISSUED_AT, (uint64_t)entry->issued);
    store64(to + TIME_AT, (uint64_t)MIN(MAX(entry->time, 0), TIME_MOST));
    memcpy(to + ARCHIVE_AT, entry->archive, sizeof entry->archive);
    store64(to + INODE_AT, entry->inode);
    store64(to + CTIME_AT, (uint64_t)entry->ctime);
    store32(to + REPEATS_AT, entry->repeats);

    const char *const texts[] = {entry->id, entry->feed, entry->relay, entry->text};
    size_t size = RECEIPT_FIXED_SIZE;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = texts[i] ? texts[i] : "";
        size_t length = strnlen(text, text_limits[i]);
        memcpy(to + size, text, length);
        size += length;
        to[size++] = '\0';
    }
    store16(to, (uint16_t)size);
    return size;
}

static bool decode_texts(const char *from, size_t size, receipt *entry)
{
    const char **const texts[] = {&entry->id, &entry->feed, &entry->relay, &entry->text};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t length = strnlen(from, size);
        if (length == size || length > text_limits[i])
            return false;
        *texts[i] = from;
        from += length + 1;
        size -= length + 1;
    }
    return *entry->id && *entry->relay &&
           (!*entry->feed || (!entry->feed_mask && feed_name_is_valid(entry->feed)));
}

size_t receipt_decode(const void *from, size_t available, receipt *entry)
{
    const uint8_t *bytes = from;
    size_t size = available < RECEIPT_FIXED_SIZE ? 0 : load16(bytes);
    if (size < RECEIPT_FIXED_SIZE || size > MIN(available, RECEIPT_SIZE_MAX) ||
        load64(bytes + ISSUED_AT) > TIME_MOST || load64(bytes + TIME_AT) > TIME_MOST)
        return 0;
    *entry = (receipt){.kind = bytes[KIND_AT],
                       .reason = bytes[REASON_AT],
                       .feed_mask = load32(bytes + MASK_AT),
                       .issued = (int64_t)load64(bytes + ISSUED_AT),
                       .time = (int64_t)load64(bytes + TIME_AT),
                       .inode = load64(bytes + INODE_AT),
                       .ctime = (int64_t)load64(bytes + CTIME_AT),
                       .repeats = load32(bytes + REPEATS_AT)};
    memcpy(entry->signature, bytes + SIGNATURE_AT, sizeof entry->signature);
    memcpy(entry->digest, bytes + DIGEST_AT, sizeof entry->digest);
    memcpy(entry->archive, bytes + ARCHIVE_AT, sizeof entry->archive);
    const char *texts = (const char *)bytes + RECEIPT_FIXED_SIZE;
    return decode_texts(texts, size - RECEIPT_FIXED_SIZE, entry) ? size : 0;
}
