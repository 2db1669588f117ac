/* A bucket's dot file, the object .pqrelay. Relays change it by conditional writes. These fail as
 * those of s3/object.h do. */
#pragma once

#include "relay/filing/dot_file.h"
#include "relay/s3/bucket.h"

/* The first relay to come gives the bucket `id`, or a new one if that is empty. It comes back as
 * the bucket's. Promises 3 and 9 rest on what the store refuses, so that is tried out too. */
bool dot_object_join(bucket *remote, const char *catalogue_file, char id[2 * ARCHIVE_ID_SIZE + 1],
                     bool *is_listed);

/* Whether it can be read, and lists this catalogue. */
bool dot_object_has_listed(bucket *remote, const char *catalogue_file);

bool dot_object_add(bucket *remote, const char *catalogue_file);
