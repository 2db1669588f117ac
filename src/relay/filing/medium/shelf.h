/* Reading the files of an archive, be it a folder or a bucket. No link is followed. Paths are below
 * its top. A cause is 0 or an errno: ENOENT for anything but a regular file, and ECOMM for a store
 * that has not answered. */
#pragma once

#include "product/hasher.h"
#include "relay/s3/object.h"

/* Both are borrowed. For a STORE: {store->directory, bucket_open(store)}. */
typedef struct shelf {
    const char *top;
    bucket *remote; /* NULL: it is a folder */
} shelf;

typedef struct shelf_file {
    struct stat status;
    int fd; /* -1 for an object */
    object_status object;
    /* The rest belongs to the functions below. */
    bucket *remote;
    char *path;
    s3_reply window;
    uint64_t window_at;
} shelf_file;

/* These give a cause. Close the file whatever it is. */
int shelf_stat(shelf from, const char *path, struct stat *status);
int shelf_open(shelf from, const char *path, shelf_file *file);
void shelf_close(shelf_file *file);

/* Exactly these bytes; FILE_CHANGED if it has become shorter, or an object was replaced. An object
 * is quickest read in order. */
int shelf_read(shelf_file *file, uint64_t offset, void *to, size_t size);

/* Reads it all, and sets size and hashes, as hasher_start() chooses them. EINTR once
 * stopped(context) is true; that may be NULL. */
int shelf_hash(shelf_file *file, pq_info *info, bool (*stopped)(void *), void *context);

/* By size and checksum. False, too, once it is stopped. */
bool shelf_has_bytes(shelf_file *file, const pq_info *info, bool (*stopped)(void *), void *context);

/* False if it may be unmounted, so that a file's absence proves nothing. */
bool shelf_is_there(shelf from, const char *catalogue_file);

/* A cause in words. */
pq_error shelf_explain(shelf from, int cause);
