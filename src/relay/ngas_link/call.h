/* Requests to an NGAS server, one at a time. */
#pragma once

#include "relay/worker/worker.h"

typedef struct ngas_caller ngas_caller;

/* To the peer of the worker's SEND line. Bytes sent are counted in `link`. */
pq_status call_open(worker *self, counter_row *link, ngas_caller **opened, pq_error *error);
void call_close(ngas_caller *caller); /* accepts NULL */

/* A file's bytes: in memory, or else in `fd`. */
typedef struct call_body {
    const void *content;
    int fd;
    uint64_t size;
} call_body;

pq_status call_body_read(const call_body *body, uint64_t at, void *bytes, size_t size,
                         pq_error *error);

typedef struct call_reply {
    long code;
    const char *text; /* its start; it lasts until the next call */
    bool was_sent;    /* even after a failure: all of the body has gone out */
} call_reply;

/* A GET; or with a body, a POST with these headers, which end with NULL. `target` is the path and
 * the query. PQ_OK: there is a reply, whatever it says. PQ_INTERRUPTED: the worker is to stop. */
pq_status call_make(ngas_caller *caller, const char *target, const call_body *body,
                    const char *const *headers, call_reply *reply, pq_error *error);

char *call_escape(const char *text); /* for a query, and for free() */
