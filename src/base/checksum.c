#include "base/checksum.h"

#define XXH_STATIC_LINKING_ONLY /* for the members of its state */
#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH3_64BITS_DISPATCH
#include <xxh_x86dispatch.h>
#endif

uint64_t checksum_of(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

uint64_t checksum_seeded(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

checksum *checksum_new(void)
{
    checksum *sum = (checksum *)XXH3_createState();
    if (sum)
        checksum_reset(sum);
    return sum;
}

void checksum_reset(checksum *sum)
{
    XXH3_64bits_reset((XXH3_state_t *)sum);
}

void checksum_add(checksum *sum, const void *bytes, size_t size)
{
    XXH3_64bits_update((XXH3_state_t *)sum, bytes, size);
}

uint64_t checksum_value(const checksum *sum)
{
    return XXH3_64bits_digest((const XXH3_state_t *)sum);
}

void checksum_free(checksum *sum)
{
    XXH3_freeState((XXH3_state_t *)sum);
}

_Static_assert(sizeof((checksum_state *)0)->buffer == XXH3_INTERNALBUFFER_SIZE, "XXH3's buffer");

/* xxHash does not promise one layout for all its releases, so a state carries the release. */
void checksum_save(const checksum *sum, checksum_state *state)
{
    const XXH3_state_t *from = (const XXH3_state_t *)sum;
    *state = (checksum_state){.version = XXH_versionNumber(),
                              .length = from->totalLen,
                              .stripes = from->nbStripesSoFar,
                              .buffered = from->bufferedSize};
    memcpy(state->lanes, from->acc, sizeof state->lanes);
    memcpy(state->buffer, from->buffer, sizeof state->buffer);
}

bool checksum_restore(checksum *sum, const checksum_state *state)
{
    XXH3_state_t *to = (XXH3_state_t *)sum;
    checksum_reset(sum);
    if (state->version != XXH_versionNumber() || state->stripes >= to->nbStripesPerBlock ||
        state->buffered > sizeof to->buffer)
        return false;
    to->totalLen = state->length;
    to->nbStripesSoFar = state->stripes;
    to->bufferedSize = (XXH32_hash_t)state->buffered;
    memcpy(to->acc, state->lanes, sizeof state->lanes);
    memcpy(to->buffer, state->buffer, sizeof state->buffer);
    return true;
}
