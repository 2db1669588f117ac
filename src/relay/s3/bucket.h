/* A prefix in an S3 bucket, and signed requests to it. Any thread may make one, and each blocks.
 * Paths are below the prefix.
 *
 * All of this folder reports a failure as false, with one of these in errno:
 *
 *   ENOENT  there is no such object, or upload
 *   EEXIST  a condition failed: someone else has written there
 *   EINVAL  the store will have no such key
 *   ECOMM   anything else, which is to be waited out. bucket_explain() has the cause */
#pragma once

#include "base/bytes.h"
#include "relay/config/config.h"
#include "relay/s3/reply.h"

#define BUCKET_PART (8 * MIB)
enum { BUCKET_KEY_MAX = 1024 };

typedef struct bucket bucket;

/* It keeps no pointer into `store`, and sends nothing yet. NULL if that is a folder. */
bucket *bucket_open(const config_store *store);
bucket *bucket_share(bucket *remote); /* one more to close; both accept NULL */
void bucket_close(bucket *remote);

/* NULL, or why this path can be no key. */
const char *bucket_key_fault(const bucket *remote, const char *path);

/* The bucket's name and the key, escaped, for free(). */
char *bucket_source(const bucket *remote, const char *path);

/* With its slash, if it is not empty. */
const char *bucket_prefix(const bucket *remote);

typedef struct s3_request {
    const char *method;
    const char *path;            /* NULL: the bucket itself */
    const char *query, *headers; /* as in sign.h, or NULL */
    const void *body;
    size_t size;
    const uint8_t *sha256; /* of the body, if that is known */
    const char *expects;   /* what the body of a success must have; or NULL */
    bool is_slow;          /* the store may think for minutes */
    bool is_trial;         /* its SHA-256 is meant to be refused */
} s3_request;

/* Tries again, for a second or two, after what may pass by itself. Free *reply in either case. */
bool bucket_call(bucket *remote, const s3_request *request, s3_reply *reply);

/* Notes a cause, and gives false with ECOMM. */
bool bucket_fail(bucket *remote, const char *format, ...) PRINTF_LIKE(2, 3);

/* Gives the last cause to an error that has ECOMM. Both may be NULL. */
void bucket_explain(bucket *remote, pq_error *error);

/* Blocks of BUCKET_PART bytes. There are few, so taking one waits for earlier parts to be sent. */
void *bucket_take_block(bucket *remote);
void bucket_return_block(bucket *remote, void *block);
