/* DNS, each question in a thread of its own, so that a slow resolver holds up nothing else. */
#pragma once

#include "net/tcp.h"

enum { LOOKUP_ADDRESSES = 8 };

typedef struct lookup_answer {
    char name[256];
    unsigned count;
    usw_address addresses[LOOKUP_ADDRESSES];
    const char *failure; /* NULL if there is none */
} lookup_answer;

typedef struct lookup lookup;

lookup *lookup_addresses(const char *host);

/* Finds a name only if that leads back to the address. */
lookup *lookup_name(const usw_address *address);

/* NULL until it has come. */
const lookup_answer *lookup_result(const lookup *question);

/* It need not have been answered. Accepts NULL. */
void lookup_free(lookup *question);
