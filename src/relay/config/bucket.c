#include "relay/config/bucket.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/common/path.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
enum { NAME_LEAST = 3, NAME_MOST = 63, PREFIX_MOST = 512, ENDPOINT_MOST = 300 };

bool config_is_bucket(const char *directory)
{
    return strncmp(directory, CONFIG_BUCKET_SCHEME, strlen(CONFIG_BUCKET_SCHEME)) == 0;
}

bool bucket_is_meant(const char *text)
{
    size_t scheme = strspn(text, LETTERS);
    return scheme && strncmp(text + scheme, "://", 3) == 0;
}

static bool goes_up(const char *prefix)
{
    char *closed = must_format("%s/", prefix);
    bool found = strstr(closed, "/../");
    free(closed);
    return found;
}

pq_status bucket_parse_url(const char *text, char **url, pq_error *error)
{
    if (strncasecmp(text, CONFIG_BUCKET_SCHEME, strlen(CONFIG_BUCKET_SCHEME)) != 0)
        return error_set(error, PQ_INVALID,
                         "STORE takes a folder or s3://bucket/prefix; a store's own address goes "
                         "in endpoint=");
    const char *name = text + strlen(CONFIG_BUCKET_SCHEME), *prefix = strchrnul(name, '/');
    size_t length = (size_t)(prefix - name);
    if (length < NAME_LEAST || length > NAME_MOST || strspn(name, LETTERS ".-_") != length)
        return error_set(error, PQ_INVALID,
                         "a bucket's name has 3 to 63 letters, digits, dots and hyphens; a store's "
                         "own address goes in endpoint=");
    if (strlen(prefix) > PREFIX_MOST || !text_is_utf8(prefix) || goes_up(prefix))
        return error_set(error, PQ_INVALID,
                         "a prefix is up to %d bytes of UTF-8, with no \"..\" component",
                         PREFIX_MOST);
    char *tidy = path_resolve("/", prefix);
    *url = must_format(CONFIG_BUCKET_SCHEME "%.*s%s", (int)length, name, tidy[1] ? tidy : "");
    free(tidy);
    return PQ_OK;
}

/* The text is never quoted, since it may have a password. */
bool bucket_check_endpoint(const char *text, pq_error *error)
{
    const char *host = !strncasecmp(text, "https://", 8)  ? text + 8
                       : !strncasecmp(text, "http://", 7) ? text + 7
                                                          : "";
    size_t length = strspn(host, LETTERS ".-_:[]");
    if (length && length < ENDPOINT_MOST && !host[length + (host[length] == '/')])
        return true;
    error_fill(error, PQ_INVALID, "write https://HOST[:PORT] or http://..., with no path or user");
    return false;
}

void bucket_settle(statement *said, config_store *store)
{
    const config_bucket *given = &store->bucket;
    pq_error error;
    if (!config_is_bucket(store->directory)) {
        if (given->endpoint || given->region || given->credentials || given->ca)
            statement_error(said, NULL,
                            "endpoint=, region=, credentials= and ca= are for s3://bucket/prefix");
        return;
    }
    if (given->endpoint && !bucket_check_endpoint(given->endpoint, &error))
        statement_error(said, NULL, "endpoint=: %s", error.message);
    if (store->manifest)
        statement_error(said, NULL,
                        "manifest= is for a folder: each object has its digest in its metadata, "
                        "and pqrelay find --json lists them");
}
