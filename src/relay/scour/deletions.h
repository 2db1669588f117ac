/* Deletes files of an archive in batches, each under the locks of the catalogues that its dot file
 * names, and takes their rows out. So it never deletes a file that STORE has just put in the place
 * of an old one. */
#pragma once

#include <fts.h>
#include <stdbool.h>

typedef struct deletions deletions;

/* Hears of each file once its batch is done: 0, or the errno that kept it. */
typedef void deletion_listener(void *context, const char *path, off_t size, int cause);

deletions *deletions_new(deletion_listener *hear, void *context);

/* Finishes the batch. False if a catalogue failed at any time, which was logged. */
bool deletions_free(deletions *batch);

/* Finishes the batch, and says which folder the next files are in, by its link-free path. True if
 * that is in an archive, which NULL is not. The calls below are only for then. */
bool deletions_enter(deletions *batch, const char *folder);

/* Whether the archive needs this entry of the folder: a kept version, a file that is unfinished or
 * has yet to get its name, or the dot file. */
bool deletions_spare(const deletions *batch, const char *name);

void deletions_add(deletions *batch, const FTSENT *file);
