#include "ngas/crc.h"

#include "base/bytes.h"
#include "ngas/text.h"

#include <isa-l/crc.h>

#define STRIDE (128 * KIB) /* the second sum finds it in the cache */

void crc_add(crc_pair *sums, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += STRIDE) {
        unsigned char *from = (unsigned char *)bytes + done;
        size_t step = MIN(size - done, STRIDE);
        sums->zlib = crc32_gzip_refl(sums->zlib, from, step);
        sums->castagnoli = ~crc32_iscsi(from, (int)step, ~sums->castagnoli);
    }
}

uint32_t crc_value(crc_pair sums, crc_variant variant)
{
    return variant == CRC_CASTAGNOLI ? sums.castagnoli : sums.zlib;
}

bool crc_matches(crc_pair sums, crc_variant variant, uint32_t value)
{
    return value == crc_value(sums, variant) || (variant == CRC_NONE && value == sums.castagnoli);
}

bool crc_parse_variant(const char *name, crc_variant *variant)
{
    if (ngas_is_among(name, "crc32 crc32z 0 2 ngamsGenCrc32 StreamCrc32"))
        *variant = CRC_ZLIB;
    else if (ngas_is_among(name, "crc32c 1"))
        *variant = CRC_CASTAGNOLI;
    else if (ngas_is_among(name, "-1"))
        *variant = CRC_NONE;
    else
        return false;
    return true;
}

const char *crc_variant_name(crc_variant variant)
{
    return variant == CRC_CASTAGNOLI ? "crc32c" : "crc32z";
}

bool crc_parse(const char *text, uint32_t *value)
{
    int64_t number;
    if (!ngas_parse_integer(text, &number) || number < INT32_MIN || number > UINT32_MAX)
        return false;
    *value = (uint32_t)number;
    return true;
}
