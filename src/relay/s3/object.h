/* Whole objects. Failures are as in bucket.h.
 *
 * Every write is conditional. `over` is the ETag of the object that it may replace; if NULL, there
 * must be none. After a lost reply a write can fail with EEXIST for its own success. */
#pragma once

#include "relay/s3/bucket.h"
#include "relay/s3/metadata.h"

/* A path that can be no key has no object. */
bool object_head(bucket *remote, const char *path, object_status *status);

/* Some megabytes from this offset, as the body of *reply, which the caller frees. With no
 * `etag` any object will do, and *status is set. */
bool object_get(bucket *remote, const char *path, const char *etag, uint64_t offset,
                s3_reply *reply, object_status *status);

typedef struct object_content {
    const void *bytes;
    size_t size;
    const uint8_t *sha256; /* NULL if it is not known */
} object_content;

bool object_put(bucket *remote, const char *path, const char *headers, object_content content,
                const char *over);

/* It is no failure if there is none. */
bool object_delete(bucket *remote, const char *path);

/* Visits every path, until the visitor gives false. */
bool object_list(bucket *remote, bool (*visit)(void *context, const char *path), void *context);

/* The header for `over`, after these, for free(). */
char *object_condition(const char *headers, const char *over);

/* Whether the store refuses a write whose condition fails, and one whose checksum does. It writes
 * this content again to the path that has it. */
bool object_test_store(bucket *remote, const char *path, object_content content);
