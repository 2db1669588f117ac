/* Deletes old files, as a scour.conf says. Below a directory that it names, links are neither
 * followed nor deleted. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

typedef struct scour_job {
    const char *file;
    const char *base;         /* where relative directories start */
    const char *exclude_file; /* lists directories to leave alone; or NULL */
    bool empty_folders;       /* remove those too */
    bool dry_run;
    /* Hears of each thing that is deleted, or would be. May be NULL. */
    void (*deleted)(const char *path);
} scour_job;

typedef struct scour_counts {
    uint64_t files, bytes, folders;
} scour_counts;

/* Faults go to stderr and the log. PQ_INVALID: one of the two files has errors, and nothing was
 * deleted. PQ_SYSTEM: something was refused, or could not be read or deleted; the rest was. */
pq_status scour_run(const scour_job *job, scour_counts *counts);
