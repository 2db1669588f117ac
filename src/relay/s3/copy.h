/* Makes an object from others, inside the store. It is always a multipart upload, since only that
 * takes any size, and a condition in every store. Failures are as in bucket.h. */
#pragma once

#include "relay/s3/upload.h"

typedef struct copy_order {
    const char *path, *headers, *over; /* as for object_put() */
    uint64_t size;
    /* It is made from a finished staged upload; or else from this object, if it is unchanged. */
    upload *staged;
    const char *source, *source_etag;
} copy_order;

/* Its own journal goes in `folder`. ENOENT: the source has gone. */
bool copy_object(bucket *remote, const copy_order *order, const char *folder);
