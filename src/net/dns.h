/* DNS, each question in a thread of its own, so that a slow resolver holds up nothing else. */
#pragma once

#include "net/tcp.h"

enum { DNS_ADDRESSES = 8 };

typedef struct dns_answer {
    char name[256];
    unsigned count;
    net_address addresses[DNS_ADDRESSES];
    const char *failure; /* NULL if there is none */
} dns_answer;

typedef struct dns_query dns_query;

dns_query *dns_addresses(const char *host);

/* Finds a name only if that leads back to the address. */
dns_query *dns_name(const net_address *address);

/* NULL until it has come. */
const dns_answer *dns_result(const dns_query *question);

/* It need not have been answered. Accepts NULL. */
void dns_free(dns_query *question);
