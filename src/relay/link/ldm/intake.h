/* What has come from an LDM, on its way to a sink, in order. A sink must have a product's digest
 * before its content, and LDM sends none. So a product that comes whole is hashed where it lies,
 * and one that comes in pieces is first put together in a file that has no name. */
#pragma once

#include "usw/session/session.h"
#include "usw/session/standby.h"

/* All of it is borrowed. */
typedef struct ldm_intake_setup {
    usw_sink *sink;
    usw_figures *figures;
    usw_standby *standby; /* may be NULL */
    const char *spool;    /* a folder */
    /* Counts what is in memory because that disk is full. A listener's links share one count, so
     * that many peers cannot use up the machine's memory. NULL: it has its own. */
    uint64_t *spilled;
    bool notices; /* there is no content, and products go to sink->notice() */
} ldm_intake_setup;

typedef struct ldm_intake ldm_intake;

ldm_intake *ldm_intake_new(const ldm_intake_setup *setup);
void ldm_intake_free(ldm_intake *self);

/* The content must last until a flush has succeeded. */
void ldm_intake_add(ldm_intake *self, const pq_info *info, const void *content);

/* The piece that starts at `offset`; 0 drops any product that is unfinished. PQ_TOO_BIG: the spool
 * cannot take it. */
pq_status ldm_intake_add_piece(ldm_intake *self, const pq_info *info, uint64_t offset,
                               const void *bytes, size_t size, pq_error *error);

/* Up to three between flushes. */
void ldm_intake_add_gap(ldm_intake *self, const pq_gap *gap);

void ldm_intake_count(ldm_intake *self, uint64_t size, bool duplicate);

/* Whether it must be flushed before the next message is read. */
bool ldm_intake_is_full(const ldm_intake *self);

/* PQ_AGAIN: it has done its share for now. PQ_BUSY: the sink has no room. */
pq_status ldm_intake_flush(ldm_intake *self, pq_error *error);
