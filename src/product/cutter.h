/* Turns a description and a stream of bytes into a run of segments. It keeps no content, and does
 * no I/O. For each segment: cutter_begin(), cutter_add() until it is full, and cutter_end(). */
#pragma once

#include "base/checksum.h"
#include "product/description.h"
#include "product/hasher.h"
#include "product/segment.h"

typedef enum cutter_input {
    CUT_NEW,       /* a file at its origin, with its defaults applied. A size of 0 means unknown */
    CUT_DESCRIBED, /* a product that has its hashes already. It may itself be a segment */
    CUT_HASHED,    /* a file at its origin that has its hashes already */
} cutter_input;

/* Callers may read the members down to `salt`. */
typedef struct cutter {
    pq_info input;      /* a copy. A new file has its size and hashes once the last has ended */
    pq_segment segment; /* the one in hand */
    pq_info info;       /* its description: of its final length, but complete only once it ends */
    uint64_t done;      /* bytes of the input in segments that have ended */
    bool final;         /* the one in hand ends the input */
    cutter_input kind;
    uint64_t cut;
    uint64_t salt; /* set it before the first segment, for a run unlike the usual one */

    bool again; /* the input is a segment */
    pq_segment parent;
    hasher *hashing;       /* of a new file */
    checksum *whole, *sum; /* of a described input, and of the segment */
    char attributes[PQ_ATTRIBUTES_MAX + SEGMENT_LINE_MAX];
    uint8_t description[DESCRIPTION_MAX];
} cutter;

/* `cut` is from segment_cut_size(). PQ_TOO_BIG: this cannot be cut, as its attributes leave no room
 * for one more, or it is reserved for something else. */
pq_status cutter_new(const pq_info *input, cutter_input kind, uint64_t cut, cutter **made,
                     pq_error *error);
void cutter_free(cutter *cutting); /* accepts NULL */

/* Begins the next segment of an input whose size is known. Until bytes are added, a second call
 * changes nothing. */
void cutter_begin(cutter *cutting);

/* The same for any input. Only the final segment may have less than `cut`, and none is empty. */
void cutter_begin_sized(cutter *cutting, uint64_t size, bool final);

void cutter_add(cutter *cutting, const void *bytes, size_t size);

/* Completes `info`. PQ_DAMAGED, for the final one: a described input fails its checksum. */
pq_status cutter_end(cutter *cutting, pq_error *error);

/* Where a cutter stands between two segments of a described file. It has no pointers. */
typedef struct cutter_state {
    uint64_t cut, salt, done;
    uint8_t run[PQ_SIGNATURE_SIZE], link[PQ_SIGNATURE_SIZE];
    checksum_state whole;
    uint64_t seal; /* of all that, and of the file's signature and checksum */
} cutter_state;

void cutter_save(const cutter *cutting, cutter_state *state);
bool cutter_state_is_of(const cutter_state *state, const pq_info *file);

/* For a new cutter. False if the state is of another file, or another cut. */
bool cutter_restore(cutter *cutting, const cutter_state *state);
