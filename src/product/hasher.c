#include "product/hasher.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/error.h"

#include <openssl/evp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

/* Small enough that the second and third hash find the bytes in the cache. */
#define STRIDE (128 * KIB)

static const char *const digest_names[] = {[PQ_SHA256] = "sha256", [PQ_MD5] = "md5"};
static const char *const signing_names[] = {
    [PQ_SIGN_DEFAULT] = "default", [PQ_SIGN_CONTENT] = "content", [PQ_SIGN_ID] = "id"};

/* Both arrays are indexed by pq_digest_kind. */
struct hasher {
    EVP_MD *algorithm[2];
    EVP_MD_CTX *context[2];
    bool running[2];
    bool failed; /* since the start; a wrong signature could pass a product off as a duplicate */
    checksum *sum;
};

pq_status hasher_new(hasher **made, pq_error *error)
{
    hasher *hashing = calloc(1, sizeof *hashing);
    if (!hashing)
        return error_system(error, "cannot set up hashing");
    for (int kind = 0; kind < 2; kind++) {
        hashing->algorithm[kind] = EVP_MD_fetch(NULL, digest_names[kind], NULL);
        hashing->context[kind] = EVP_MD_CTX_new();
    }
    hashing->sum = checksum_new();
    if (!hashing->algorithm[PQ_SHA256] || !hashing->context[0] || !hashing->context[1] ||
        !hashing->sum) {
        hasher_free(hashing);
        return error_set(error, PQ_SYSTEM, "OpenSSL cannot set up SHA-256");
    }
    *made = hashing;
    return PQ_OK;
}

void hasher_free(hasher *hashing)
{
    if (!hashing)
        return;
    for (int kind = 0; kind < 2; kind++) {
        EVP_MD_free(hashing->algorithm[kind]);
        EVP_MD_CTX_free(hashing->context[kind]);
    }
    checksum_free(hashing->sum);
    free(hashing);
}

static pq_status start_digests(hasher *hashing, const pq_info *info, pq_error *error)
{
    hashing->failed = false;
    hashing->running[PQ_SHA256] = info->digest_kind == PQ_SHA256;
    hashing->running[PQ_MD5] = info->digest_kind == PQ_MD5 || info->signing == PQ_SIGN_CONTENT;
    if (!hashing->algorithm[PQ_MD5] && (hashing->running[PQ_MD5] || info->signing == PQ_SIGN_ID))
        return error_set(error, PQ_INVALID, "this system's OpenSSL does not offer MD5");
    for (int kind = 0; kind < 2; kind++)
        if (hashing->running[kind] &&
            !EVP_DigestInit_ex2(hashing->context[kind], hashing->algorithm[kind], NULL))
            return error_set(error, PQ_SYSTEM, "OpenSSL cannot start a digest");
    return PQ_OK;
}

static void add_to_digests(hasher *hashing, const void *bytes, size_t size)
{
    for (int kind = 0; kind < 2; kind++)
        if (hashing->running[kind])
            hashing->failed |= !EVP_DigestUpdate(hashing->context[kind], bytes, size);
}

static void sign(hasher *hashing, int kind, const void *bytes, size_t size, pq_info *info)
{
    uint8_t result[PQ_DIGEST_MAX] = {0};
    EVP_MD_CTX *context = hashing->context[kind];
    hashing->failed |= !EVP_DigestInit_ex2(context, hashing->algorithm[kind], NULL) ||
                       !EVP_DigestUpdate(context, bytes, size) ||
                       !EVP_DigestFinal_ex(context, result, NULL);
    memcpy(info->signature, result, PQ_SIGNATURE_SIZE);
}

/* doc/queue-format.md gives this input, with test vectors. */
static void sign_by_default(hasher *hashing, pq_info *info)
{
    char input[4 + 8 + PQ_DIGEST_MAX + PQ_FEED_MAX + 1 + PQ_ID_MAX + 1];
    store32(input, info->feed_mask);
    store64(input + 4, (uint64_t)info->version);
    char *end = mempcpy(input + 12, info->digest, PQ_DIGEST_MAX);
    end = mempcpy(end, info->feed, strnlen(info->feed, PQ_FEED_MAX));
    *end++ = '\0';
    end = mempcpy(end, info->id, strnlen(info->id, PQ_ID_MAX));
    sign(hashing, PQ_SHA256, input, (size_t)(end - input), info);
}

static pq_status finish_digests(hasher *hashing, pq_info *info, pq_error *error)
{
    memset(info->digest, 0, sizeof info->digest);
    hashing->failed |= !EVP_DigestFinal_ex(hashing->context[info->digest_kind], info->digest, NULL);
    if (info->signing == PQ_SIGN_DEFAULT)
        sign_by_default(hashing, info);
    else if (info->signing == PQ_SIGN_ID)
        sign(hashing, PQ_MD5, info->id, strlen(info->id), info);
    else if (info->signing == PQ_SIGN_CONTENT && info->digest_kind == PQ_MD5)
        memcpy(info->signature, info->digest, PQ_SIGNATURE_SIZE);
    else if (info->signing == PQ_SIGN_CONTENT)
        hashing->failed |= !EVP_DigestFinal_ex(hashing->context[PQ_MD5], info->signature, NULL);
    return hashing->failed ? error_set(error, PQ_SYSTEM, "OpenSSL cannot compute a digest") : PQ_OK;
}

pq_status hasher_start(hasher *hashing, const pq_info *info, pq_error *error)
{
    checksum_reset(hashing->sum);
    return start_digests(hashing, info, error);
}

void hasher_add(hasher *hashing, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += STRIDE) {
        size_t step = MIN(STRIDE, size - done);
        add_to_digests(hashing, (const char *)bytes + done, step);
        checksum_add(hashing->sum, (const char *)bytes + done, step);
    }
}

pq_status hasher_finish(hasher *hashing, pq_info *info, pq_error *error)
{
    info->checksum = checksum_value(hashing->sum);
    return finish_digests(hashing, info, error);
}

pq_status hasher_run(hasher *hashing, pq_info *info, const void *content, pq_error *error)
{
    bool small = info->size <= STRIDE; /* then XXH3 needs no state, which is slow to reset */
    pq_status status =
        small ? start_digests(hashing, info, error) : hasher_start(hashing, info, error);
    if (status != PQ_OK)
        return status;
    if (small)
        add_to_digests(hashing, content, info->size);
    else
        hasher_add(hashing, content, info->size);
    info->checksum = small ? checksum_of(content, info->size) : checksum_value(hashing->sum);
    return finish_digests(hashing, info, error);
}

void hashes_copy(pq_info *to, const pq_info *from)
{
    to->size = from->size;
    to->checksum = from->checksum;
    memcpy(to->digest, from->digest, PQ_DIGEST_MAX);
    memcpy(to->signature, from->signature, PQ_SIGNATURE_SIZE);
}

size_t digest_size(const pq_info *info)
{
    return info->digest_kind == PQ_MD5 ? 16 : 32;
}

const char *digest_name(const pq_info *info)
{
    return digest_names[info->digest_kind == PQ_MD5];
}

static bool find_name(const char *text, const char *const *names, size_t count, uint8_t *index)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *index = (uint8_t)i;
            return true;
        }
    }
    return false;
}

pq_status parse_digest_kind(const char *text, uint8_t *kind, pq_error *error)
{
    if (!find_name(text, digest_names, COUNT_OF(digest_names), kind))
        return error_set(error, PQ_INVALID, "unknown digest \"%s\": use sha256 or md5", text);
    return PQ_OK;
}

pq_status parse_signing(const char *text, uint8_t *signing, pq_error *error)
{
    if (!find_name(text, signing_names, COUNT_OF(signing_names), signing))
        return error_set(error, PQ_INVALID, "unknown signature \"%s\": use default, content or id",
                         text);
    return PQ_OK;
}

bool hashes_agree(const pq_info *a, const pq_info *b)
{
    return a->size == b->size && a->checksum == b->checksum &&
           (a->digest_kind != b->digest_kind || !memcmp(a->digest, b->digest, digest_size(a)));
}
