#include "relay/s3/object.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/s3/sign.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define READ_STEP (4 * MIB)

static bool read_status(bucket *remote, const s3_reply *reply, object_status *status)
{
    return metadata_read(reply, status) ||
           bucket_fail(remote, "the store gives no size or ETag for an object");
}

static bool get_range(bucket *remote, const char *path, const char *etag, uint64_t offset,
                      uint64_t size, s3_reply *reply)
{
    char *range = must_format("range:bytes=%" PRIu64 "-%" PRIu64 "\n", offset, offset + size - 1);
    char *headers = etag ? object_condition(range, etag) : must_copy(range);
    bool done = bucket_call(remote, &(s3_request){"GET", path, .headers = headers}, reply);
    free(headers);
    free(range);
    if (!done && errno == EINVAL)
        errno = ENOENT;
    return done;
}

/* The reply to a HEAD has no body, so a GET must find out why it was refused. */
bool object_head(bucket *remote, const char *path, object_status *status)
{
    s3_reply reply;
    bool done = bucket_call(remote, &(s3_request){"HEAD", .path = path}, &reply);
    if (!done && errno == ECOMM && reply.status >= 300 && reply.status < 500) {
        reply_free(&reply);
        done = get_range(remote, path, NULL, 0, 1, &reply);
    }
    if (!done && errno == EINVAL)
        errno = ENOENT;
    done = done && read_status(remote, &reply, status);
    reply_free(&reply);
    return done;
}

bool object_get(bucket *remote, const char *path, const char *etag, uint64_t offset,
                s3_reply *reply, object_status *status)
{
    if (get_range(remote, path, etag, offset, READ_STEP, reply))
        return offset && reply->status != 206 ? bucket_fail(remote, "the store ignores ranges")
                                              : etag || read_status(remote, reply, status);
    reply->size = 0; /* an empty object has no range */
    return reply->status == 416 && (etag || object_head(remote, path, status));
}

char *object_condition(const char *headers, const char *over)
{
    return must_format("%s%s:%s\n", headers, over ? "if-match" : "if-none-match",
                       over ? over : "*");
}

static bool call_only(bucket *remote, const s3_request *request)
{
    s3_reply reply;
    bool done = bucket_call(remote, request, &reply);
    reply_free(&reply);
    return done;
}

bool object_put(bucket *remote, const char *path, const char *headers, object_content content,
                const char *over)
{
    char *all = object_condition(headers, over);
    bool done = call_only(remote, &(s3_request){"PUT", path, .headers = all, content.bytes,
                                                content.size, content.sha256});
    free(all);
    if (!done && errno == ENOENT) /* what it was to replace has gone */
        errno = EEXIST;
    return done;
}

bool object_delete(bucket *remote, const char *path)
{
    return call_only(remote, &(s3_request){"DELETE", .path = path}) || errno != ECOMM;
}

static bool visit_page(bucket *remote, const s3_reply *page,
                       bool (*visit)(void *context, const char *path), void *context)
{
    const char *prefix = bucket_prefix(remote), *at = page->body;
    bool more = true;
    for (char key[3 * BUCKET_KEY_MAX + 1];
         more && reply_next_element(&at, "Key", key, sizeof key);) {
        for (char *plus = key; (plus = strchr(plus, '+'));)
            *plus = ' ';
        char *plain = curl_easy_unescape(NULL, key, 0, NULL);
        if (plain && !strncmp(plain, prefix, strlen(prefix)))
            more = visit(context, plain + strlen(prefix));
        curl_free(plain);
    }
    return more;
}

bool object_list(bucket *remote, bool (*visit)(void *context, const char *path), void *context)
{
    char *prefix = sign_escape(bucket_prefix(remote), false), token[4096] = "";
    bool done = true;
    for (bool more = true; more;) {
        char *after = sign_escape(token, false);
        char *query =
            must_format("%s%s%sencoding-type=url&list-type=2&prefix=%s",
                        *after ? "continuation-token=" : "", after, *after ? "&" : "", prefix);
        s3_reply page;
        done = bucket_call(
            remote, &(s3_request){"GET", .query = query, .expects = "</ListBucketResult>"}, &page);
        more = done && visit_page(remote, &page, visit, context) &&
               reply_element(&page, "NextContinuationToken", token, sizeof token) && *token;
        reply_free(&page);
        free(query);
        free(after);
    }
    free(prefix);
    return done;
}

bool object_test_store(bucket *remote, const char *path, object_content content)
{
    if (object_put(remote, path, "", content, NULL))
        return bucket_fail(remote, "the store ignores conditional writes, so one file could "
                                   "destroy another; upgrade it");
    if (errno != EEXIST)
        return false;
    const uint8_t wrong[SHA256_SIZE] = {0};
    if (call_only(remote, &(s3_request){"PUT", path, .body = content.bytes, content.size, wrong,
                                        .is_trial = true}))
        return bucket_fail(remote, "the store does not verify checksums; upgrade it");
    return errno == EBADMSG;
}
