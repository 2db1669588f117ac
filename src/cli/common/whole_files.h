/* Whole files out of a queue's products, for `cat` and `pqcat`. Bytes that have been written cannot
 * be taken back, so a run waits in a nameless file, under $TMPDIR or /var/tmp, until it is whole.
 */
#pragma once

#include "product/hasher.h"

#include <pqrelay/pq.h>

#include <stdbool.h>

enum { WHOLE_FILES_RUNS = 256 }; /* at once; then the one that has been idle longest is given up */

typedef struct whole_file {
    pq_info info;
    const void *content; /* NULL if it was cut */
    int fd;
} whole_file;

/* Zero it, and set `complain`. */
typedef struct whole_files {
    void (*complain)(const char *message); /* of each file that cannot be had */
    bool broken;                           /* it has complained */
    size_t count;
    struct spooled_run *runs[WHOLE_FILES_RUNS], *finished;
} whole_files;

/* True if this product is a file, or completes one. *file lasts as long as the product. */
bool whole_files_add(whole_files *files, const pq_product *product, whole_file *file);

/* Complains of the runs that are left. */
void whole_files_end(whole_files *files);

/* Writes the content to `output`, unless that is -1, and adds it to `hashing`, unless that is NULL.
 * On failure, errno is set. */
bool whole_file_copy(const whole_file *file, int output, hasher *hashing);
