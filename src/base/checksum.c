#include "base/checksum.h"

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
