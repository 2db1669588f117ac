/* The parts of a request to an NGAS server that HTTP does not explain. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>

enum { NGAS_PARAMETERS = 64 };

/* Zero it to start. Values are in UTF-8. */
typedef struct ngas_parameters {
    size_t count;
    struct {
        char *name, *value;
    } entries[NGAS_PARAMETERS];
    const char *fault; /* why some could not be taken; or NULL */
} ngas_parameters;

/* The first value of a name stands. An empty or NULL one counts as absent. */
void ngas_parameters_add(ngas_parameters *all, const char *name, const char *value, size_t size);

/* Adds the fields of a Content-Disposition. */
void ngas_parameters_add_header(ngas_parameters *all, const char *header);

const char *ngas_parameter(const ngas_parameters *all, const char *name); /* NULL if absent */
void ngas_parameters_free(ngas_parameters *all);

/* Whether it is one of NGAS's that change a server or its disks, or deal in containers. */
bool ngas_command_is_unserved(const char *command);

/* "NAME:PASSWORD" from Basic credentials, for free(); NULL if they are malformed. */
char *ngas_basic_credentials(const char *header);

/* A Range header, for a file of this size: from *start up to *end. PQ_END: it selects nothing.
 * PQ_INVALID: it is malformed, or has several ranges. */
pq_status ngas_parse_range(const char *header, uint64_t size, uint64_t *start, uint64_t *end);
