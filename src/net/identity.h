/* Who is at the other end of a connection, by any protocol. The peer has no say in any of it. */
#pragma once

#include "net/tcp.h"

#include <string.h>

enum { PEER_KEY_SIZE = 32 };

typedef struct peer_identity {
    net_address address;
    char name[256]; /* forward-confirmed; empty if it has none, or none was needed */
    bool has_key;
    uint8_t key[PEER_KEY_SIZE];
} peer_identity;

typedef enum admission { PEER_ADMITTED, PEER_REFUSED, PEER_UNDECIDED } admission;

static inline bool identity_same_key(const peer_identity *a, const peer_identity *b)
{
    return a->has_key == b->has_key && !memcmp(a->key, b->key, PEER_KEY_SIZE);
}
