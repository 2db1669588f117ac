/* What an object says of itself: mtime and mode as rclone spells them, its digest, and the
 * description of the product that it was. By that, any relay knows whose file it is. */
#pragma once

#include "relay/s3/reply.h"

#include <pqrelay/product.h>

#include <sys/stat.h>

enum { METADATA_DESCRIPTION_MAX = 1296 }; /* a store has 2 KB for all, and this goes in base64 */

typedef struct object_metadata {
    const pq_info *info;
    int64_t mtime; /* in nanoseconds */
    mode_t mode;   /* 0: it has none */
    bool shared;   /* as in a catalogue's row */
} object_metadata;

/* As sign.h takes them, for free(). */
char *metadata_headers(const object_metadata *what);

/* The strings of `info` are inside it, so only metadata_copy() copies it. */
typedef struct object_status {
    struct stat file; /* only its mode, size and mtime mean anything */
    mode_t mode;      /* as its metadata has it; or 0 */
    char etag[128];
    bool is_described, shared; /* the first: a relay has written it, and `info` is set */
    pq_info info;
    uint8_t description[METADATA_DESCRIPTION_MAX];
} object_status;

/* False if the reply lacks a size or an ETag. */
bool metadata_read(const s3_reply *reply, object_status *status);

void metadata_copy(object_status *to, const object_status *from);

/* Whether it describes itself as this very product. */
bool metadata_is_of(const object_status *status, const pq_info *info);

/* In nanoseconds, which reach from 1678 to 2262; and back. */
int64_t metadata_fit_time(struct timespec time);
struct timespec metadata_timespec(int64_t nanoseconds);
