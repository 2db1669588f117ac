/* HTTP exchanges, on connections that are kept. Any thread may make one, and each blocks. */
#pragma once

#include "relay/s3/reply.h"

#include <curl/curl.h>

enum { TRANSPORT_WIDTH = 64 }; /* exchanges at once; more wait their turn */

typedef struct transport transport;

/* Certificates are verified against this file, which is copied; if NULL, the system's. */
transport *transport_new(const char *ca);
void transport_free(transport *links);

typedef struct exchange {
    const char *method, *url;
    struct curl_slist *headers;
    const void *body;
    size_t size;
    long silence;  /* seconds of it, after which the exchange has failed */
    bool is_fresh; /* on a new connection */
} exchange;

/* Fills a zeroed reply. Unless the result is CURLE_OK, its status is 0, and `why` has the cause. */
CURLcode transport_exchange(transport *links, const exchange *what, s3_reply *reply,
                            char why[CURL_ERROR_SIZE]);
