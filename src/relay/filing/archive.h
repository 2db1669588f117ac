/* A directory with its catalogue, dot file and manifest, which change together, a group at a time.
 * Several may file there at once. One thread at a time may use it. */
#pragma once

#include "relay/filing/group.h"

typedef struct archive archive;

/* `options` is borrowed. Nothing is opened or made before the first group. */
archive *archive_new(const filer_options *options);
void archive_free(archive *place);

/* Syncs the files, chooses their names in order, syncs those, and records them durably. After a
 * failure or a crash, publish them again. */
pq_status archive_publish(archive *place, group *files, pq_error *error);

/* Only joins the directory to its catalogue, as the first group would. */
pq_status archive_prepare(const filer_options *options, pq_error *error);
