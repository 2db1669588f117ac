/* A world for the link's state machines: upstreams that carry the same products, one receiving
 * store, and a network between them. Time is simulated, and everything follows from a seed. */
#pragma once

#include "usw/session/receiver.h"
#include "usw/session/sender.h"

enum { PRODUCTS = 48, UPSTREAMS_MAX = 2 };

typedef struct dice {
    uint64_t state;
} dice;

uint64_t roll(dice *luck, uint64_t sides);
bool chance(dice *luck, unsigned per_thousand);

/* Product number `seq`, from 1, of a fixed catalogue. Each `edition` has other sizes. */
const usw_product *catalogue(uint64_t edition, uint64_t seq);

/* The receiving relay's queue. It asserts order, content, and that nothing comes twice. */
typedef struct store {
    dice *luck;
    uint64_t edition;
    unsigned busy; /* chance of having no room */
    struct holdings {
        enum { MISSING, PRESENT, IN_GAP } products[PRODUCTS + 1];
        pq_position cursors[UPSTREAMS_MAX];
    } now, disk;
    int64_t time, synced;
    struct door {
        usw_sink sink;
        struct store *store;
        unsigned link;
        uint64_t partial_seq, filled; /* it outlives a session */
        int64_t written;
        bool spoilt;
    } doors[UPSTREAMS_MAX];
} store;

void store_open(store *self, dice *luck, uint64_t edition);
void store_greet(const store *self, unsigned link, usw_message *hello);
void store_lose_power(store *self);
bool store_has_all(const struct holdings *holdings, uint64_t through);

/* An upstream's queue. It asserts that acknowledgements are of what is on the store's disk. */
typedef struct upstream {
    usw_source source;
    const store *receiver;
    uint8_t id;
    uint64_t inserted, evicted, acknowledged;
    uint64_t passed, kept;
    usw_found in_hand;
    uint64_t gap_end;
} upstream;

void upstream_open(upstream *self, const store *receiver, uint8_t id);

/* Messages on their way, in one direction. Chances are per thousand messages. */
typedef struct weather {
    unsigned loss, duplication, damage;
    int64_t delay, jitter;
} weather;

typedef struct packet packet;

typedef struct channel {
    packet *first; /* by time of arrival */
    uint64_t body_bytes;
} channel;

void channel_send(channel *self, const usw_output *output, const weather *sky, dice *luck,
                  int64_t now);

/* Hands over what has arrived. Returns when the next will. */
int64_t channel_deliver(channel *self, usw_session *to, int64_t now);
void channel_clear(channel *self);
