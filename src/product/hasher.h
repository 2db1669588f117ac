/* Computes what a product gets once, at its origin: digest, checksum and signature. A hasher is
 * costly to make and cheap to use again. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>

typedef struct hasher hasher;

pq_status hasher_new(hasher **made, pq_error *error);
void hasher_free(hasher *hashing);

/* Follows info->digest_kind and info->signing. PQ_INVALID: this OpenSSL offers no MD5. */
pq_status hasher_start(hasher *hashing, const pq_info *info, pq_error *error);
void hasher_add(hasher *hashing, const void *bytes, size_t size);

/* Sets digest, checksum and signature. Feed, id and version must be final. */
pq_status hasher_finish(hasher *hashing, pq_info *info, pq_error *error);

/* All three steps, for content that is in memory. */
pq_status hasher_run(hasher *hashing, pq_info *info, const void *content, pq_error *error);

/* Copies size, checksum, digest and signature. */
void hashes_copy(pq_info *to, const pq_info *from);

/* Whether two descriptions are of the same bytes, as far as their hashes can tell. */
bool hashes_agree(const pq_info *a, const pq_info *b);

size_t digest_size(const pq_info *info);
const char *digest_name(const pq_info *info);

/* "sha256" or "md5"; "default", "content" or "id". Case is ignored. */
pq_status parse_digest_kind(const char *text, uint8_t *kind, pq_error *error);
pq_status parse_signing(const char *text, uint8_t *signing, pq_error *error);
