/* A large file on its way into a bucket, in parts of BUCKET_PART bytes that are sent side by side
 * and in any order. Its journal lets another process go on with it. Failures are as in bucket.h, or
 * the journal's; ENOENT means that the store has lost what it had been sent.
 *
 * A *direct* upload goes to the file's own key. Any other is *staged*: it goes to hidden objects of
 * up to UPLOAD_CHUNK bytes, from which copy.h makes the file. So parts never have to grow, and the
 * file's key and metadata need not be known before its end. */
#pragma once

#include "relay/s3/journal.h"
#include "relay/s3/object.h"

#define UPLOAD_CHUNK (JOURNAL_CHUNK_PARTS * BUCKET_PART)
#define UPLOAD_SIZE_MOST (512 * UPLOAD_CHUNK) /* as 10,000 copied parts of 4 GiB allow */

typedef struct upload upload;

/* NULL as for journal_open(). */
upload *upload_open(bucket *remote, const char *journal_file, journal_mode mode);

/* Waits for its parts, and leaves it to be taken up again. Accepts NULL. */
void upload_close(upload *up);

/* Closes it, and takes from the store all that is not a finished file. What cannot be now is left
 * to upload_sweep() of that folder. Accepts NULL. */
void upload_discard(upload *up, const char *folder);

/* Discards the uploads whose journals are in this folder, and not open. False if any remain. */
bool upload_sweep(bucket *remote, const char *folder);

/* Before the first part: makes it direct, unless that path turns out to have an object. */
void upload_aim(upload *up, const char *path, const char *headers);

/* Starts to send a block of the bucket's, and takes it over. False: an earlier one has failed. */
bool upload_send(upload *up, size_t part, void *block, size_t size);
bool upload_is_sending(upload *up);

/* Once true, the store has confirmed every part, and the journal is on disk. */
bool upload_wait(upload *up);

/* The rest need upload_wait() first. */

bool upload_has_part(const upload *up, size_t part, const void *bytes, size_t size);

/* The key of a direct upload, or of a staged one's chunk; NULL if that has had no part. */
const char *upload_path(upload *up, size_t chunk);
bool upload_is_direct(upload *up);

/* Ends a direct upload, as a write of object.h. */
bool upload_complete(upload *up, uint64_t size, const char *over);

/* Makes the hidden objects of a staged one. It can be repeated. */
bool upload_finish(upload *up, uint64_t size);

/* For an upload whose one chunk is filled by copying: begins it, and gives its id. */
const char *upload_begin_direct(upload *up, const char *path, const char *headers);
void upload_note_complete(upload *up);
