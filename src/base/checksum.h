/* XXH3, 64 bits: what every hop and every read verifies. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t checksum_of(const void *bytes, size_t size);
uint64_t checksum_seeded(const void *bytes, size_t size, uint64_t seed);

/* The same sum, of bytes that come in pieces. */
typedef struct checksum checksum;

checksum *checksum_new(void); /* NULL without memory */
void checksum_reset(checksum *sum);
void checksum_add(checksum *sum, const void *bytes, size_t size);
uint64_t checksum_value(const checksum *sum);
void checksum_free(checksum *sum);

/* A sum in mid-stream, for another process on this machine to go on with. */
typedef struct checksum_state {
    uint64_t version, length, stripes, buffered;
    uint64_t lanes[8];
    uint8_t buffer[256];
} checksum_state;

void checksum_save(const checksum *sum, checksum_state *state);
bool checksum_restore(checksum *sum, const checksum_state *state); /* false if it is unusable */
