/* Which content has a path: promise 9. A file is destroyed only by a later version of itself, and
 * only if the catalogue shows it unchanged since it was filed. doc/custody.md has the rules.
 *
 * Each step can be repeated after a crash. A file that was renamed but not recorded then passes for
 * a stranger's, until its own product comes again and undoes the conflicts that it caused. */
#pragma once

#include "relay/filing/group.h"
#include "relay/records/catalogue.h"

#include <pthread.h>

typedef struct chooser {
    const struct medium *does;
    group *files;
    catalogue *rows; /* locked */
    const filer_options *options;
    int64_t now;
    int *turn; /* the dot file's lock, once a name has been found taken; else -1. The caller closes
                  it */
    pthread_mutex_t *lock; /* of all this, among the threads that file in a bucket */
} chooser;

/* Gives a synced file its place, outcome and row. False, with errno set, if all filing must wait.
 */
bool choose_place(const chooser *with, group_file *file);

/* Once that is durable, removes the kept copies that it has made needless. Always true. */
bool choose_discards(const chooser *with, group_file *file);

/* After all of the group's discards, logs and counts its conflict, if that still stands. */
void choose_report(const chooser *with, const group_file *file);
