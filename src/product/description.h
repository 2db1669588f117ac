/* A product's description in the one encoding that the queue file and the wire share. It carries
 * a checksum of all its fields but `hops`, made at the origin. doc/queue-format.md has the layout.
 */
#pragma once

#include "product/privacy.h"

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>

enum {
    DESCRIPTION_HOPS_AT = 8,
    DESCRIPTION_SIZE_AT = 16,
    DESCRIPTION_SIGNATURE_AT = 56,
    DESCRIPTION_DIGEST_AT = 72,
    DESCRIPTION_MIN = 112,
    DESCRIPTION_MAX = DESCRIPTION_MIN + PQ_ID_MAX + PQ_FEED_MAX + PQ_ORIGIN_MAX + PQ_ATTRIBUTES_MAX,
};

/* Checks a new product's strings against their limits. None may be NULL. */
pq_status description_check(const pq_info *info, pq_error *error);

size_t description_size(const pq_info *info);

/* Writes description_size() bytes, and returns that count. */
size_t description_encode(const pq_info *info, void *to);

/* Reads untrusted bytes. Returns the description's size, or 0 if it is cut short, malformed or
 * fails its checksum. The strings of *info point into `from`. */
size_t description_decode(const void *from, size_t available, pq_info *info);

/* These are quicker, and take at least DESCRIPTION_MIN bytes. The first is false if the checksum
 * fails, and its text is not empty; the hash of the feed checks nothing. */
bool description_id_lacks(const void *from, size_t size, const char *text, size_t length);
uint64_t description_feed_hash(const void *from, size_t size, uint64_t seed);

/* Copies a checked description, with its strings in `room`. */
void description_keep(const pq_info *info, uint8_t room[DESCRIPTION_MAX], pq_info *copy);

/* An attribute's value, which ends with no NUL; NULL, with a length of 0, if there is none. */
const char *attribute_text(const pq_info *info, const char *key, size_t *length);

/* Finds an attribute whose value is an integer, in C's notation. doc/protocol.md lists those
 * that files carry. */
bool attribute_number(const pq_info *info, const char *key, int64_t *value);

/* Whether a watcher sent it, which gives each file an identity and awaits its receipts. */
static inline bool product_is_watched(const pq_info *info)
{
    return attribute_text(info, "file", &(size_t){0});
}

/* Whether it was archived through an NGAS listener. STORE keeps every version of those. */
static inline bool product_is_upload(const pq_info *info)
{
    return attribute_text(info, "ngas", &(size_t){0});
}

struct stat;
typedef struct file_attributes {
    char text[160];
    int64_t mtime;
} file_attributes;

/* The attributes that a file's product carries. Its mode is less what its folders forbid. */
file_attributes attributes_of_file(const struct stat *status, privacy folders);
