/* checksum_seeded(), compiled in place: for a few dozen bytes, a call costs more than the hash. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t checksum_short(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}
