/* The unfinished runs that an assembler has: their loading, saving, replacement and expiry.
 * assembler.c adds the segments to them. */
#pragma once

#include "product/description.h"
#include "relay/filing/assembly/assembler.h"
#include "relay/filing/assembly/run_file.h"

enum { RUNS_MOST = 1024 };

typedef struct run {
    run_file file;
    uint64_t key, origin;              /* hashes */
    uint64_t first_seq, first_bytes;   /* with `first_time`: when this process first added to it */
    int64_t first_time, longest_pause; /* between two of its segments */
    bool is_replay;
} run;

struct assembler {
    assembler_options options;
    char *directory, *folder;
    int lock; /* of the folder, while it has runs; or -1 */
    int64_t next_sweep;
    bool is_loaded;
    int lost_to; /* the errno of a failed sync that the caller has yet to hear of; or 0 */
    uint64_t rewound_from;
    direct uncached;
    size_t count;
    run *all[RUNS_MOST];
};

static inline bool is_whole(const run *one)
{
    return pq_run_is_whole(&one->file.state.run);
}

static inline bool has_hole(const run *one)
{
    const pq_run *have = &one->file.state.run;
    return have->count > 1 || have->spans[0].start;
}

bool runs_load(assembler *runs);

pq_status runs_save(assembler *runs, pq_error *error);

/* What comes after a run is whole belongs to another. */
run *runs_find(const assembler *runs, uint64_t key, uint64_t seq);

run *runs_begin(assembler *runs, uint64_t key, const pq_product *product);

/* The last of the list takes its place, so loops that remove go backwards. */
void runs_remove(assembler *runs, run *one);

void runs_drop_as_gap(assembler *runs, run *one, pq_gap_reason reason, const char *why);

/* Drops the earlier runs of this one's file that have had nothing since it began. One with a hole
 * may yet be filled, so it stays until this one is whole. */
void runs_replace_earlier(assembler *runs, const run *next);

/* A run's id is only what its sender claims. Redundant origins share a run. */
uint64_t run_key(const uint8_t *id, const pq_info *info);
