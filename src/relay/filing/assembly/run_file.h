/* One unfinished file on disk: its content, written by offset, and beside it a state file that says
 * which bytes are durable. doc/records.md has the format. On failure, errno is set. */
#pragma once

#include "base/checksum.h"
#include "relay/filing/medium/direct_io.h"
#include "relay/filing/medium/shelf.h"

#include <pqrelay/pq.h>

#define RUN_STATE_SUFFIX ".state"

typedef struct run_state {
    uint64_t generation; /* of saves */
    uint64_t seq;        /* of the last segment taken */
    int64_t touched;     /* when that was */
    pq_run run;
} run_state;

typedef struct run_parts run_parts;

typedef struct run_file {
    char *path;       /* of the content */
    run_parts *parts; /* has the content instead, if that is bound for a bucket */
    run_state state;
    pq_info info; /* of the whole file, as far as it is known; its strings are in `description` */
    void *description;
    int fd;        /* open only while there is something to save; else -1 */
    checksum *sum; /* of the first `summed` bytes, so that they need not be read back */
    uint64_t summed;
} run_file;

/* Both take over `path`, and `parts`, which may be NULL. The first touches no file. After a failed
 * load, close it: EBADMSG means that no state was ever saved, or that it is damaged. */
void run_file_init(run_file *file, char *path, run_parts *parts);
bool run_file_load(run_file *file, char *path, run_parts *parts);
void run_file_close(run_file *file);

void run_file_describe(run_file *file, const pq_info *info);

/* Opens the content for writing, and makes it if the run is empty. */
bool run_file_open(run_file *file);
bool run_file_write(run_file *file, direct *writer, const pq_segment *segment, const void *bytes);

/* Adds what has been written to the sum, if it comes next. */
void run_file_sum(run_file *file, uint64_t offset, const void *bytes, size_t size);

/* Copies the next part of a missing head, at *offset, from another file. PQ_AGAIN: call again.
 * PQ_END: that is no file of this one's size. The state is not changed. */
pq_status run_file_copy_head(run_file *file, shelf_file *from, uint64_t *offset);

/* Whether the open content has these bytes already. */
bool run_file_has(run_file *file, const pq_segment *segment, const void *bytes);

/* Syncs the open content, then the state, and closes both. A crash leaves this state or the last.
 */
bool run_file_save(run_file *file);

/* Reads some more of a whole run back. PQ_AGAIN: call again. PQ_DAMAGED: it fails its checksum. */
pq_status run_file_check(run_file *file);

void run_file_remove(run_file *file);
