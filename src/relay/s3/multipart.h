/* The requests of a multipart upload. Failures are as in bucket.h, and conditions as in object.h.
 */
#pragma once

#include "relay/s3/object.h"

enum { MULTIPART_PARTS_MOST = 10000, MULTIPART_ID_SIZE = 1024 };

typedef struct multipart {
    bucket *remote;
    const char *path;
    char id[MULTIPART_ID_SIZE];
} multipart;

/* Sets its id. A try whose reply was lost leaves an empty upload, which this then aborts. */
bool multipart_create(multipart *one, const char *headers);

/* These give the part's ETag, for free(); or NULL. Parts are numbered from 0. */
char *multipart_send(const multipart *one, size_t number, object_content content);
char *multipart_copy(const multipart *one, size_t number, const char *headers);

/* With `is_own`, no other writes to that path, and there is no condition. */
bool multipart_complete(const multipart *one, char *const *etags, size_t count, const char *over,
                        bool is_own);

/* It is no failure if it has gone. With no id, it aborts the uploads to that path that have no
 * parts: if one is another relay's after all, that loses nothing by beginning again. */
bool multipart_abort(const multipart *one);
