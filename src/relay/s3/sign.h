/* AWS's Signature Version 4. libcurl's own sorts headers wrongly where one name starts another, as
 * those of a copy do. */
#pragma once

#include "relay/s3/credentials.h"

#include <curl/curl.h>

enum { SHA256_SIZE = 32 };

void sha256_of(const void *bytes, size_t size, uint8_t digest[SHA256_SIZE]);

/* Percent-encodes text as a signature needs it, for free(). Slashes stay in a path. */
char *sign_escape(const char *text, bool is_path);

typedef struct signable {
    const char *method, *host, *region;
    const char *path, *query; /* escaped; the second sorted, with a "=" after each name */
    const char *headers;      /* lines of "name:value", with names in lower case */
    const uint8_t *sha256;    /* of the body, which the store must refuse if it differs */
    int64_t time;
} signable;

/* All the headers to send, for curl_slist_free_all(). */
struct curl_slist *sign_request(const signable *what, const credentials *keys);
