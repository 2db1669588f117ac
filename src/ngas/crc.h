/* NGAS's two checksums: zlib's CRC-32, and Castagnoli's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers are stored. */
typedef enum crc_variant { CRC_NONE, CRC_ZLIB, CRC_CASTAGNOLI } crc_variant;

/* Both at once, since a peer need not say which it means. Zero it to start. */
typedef struct crc_pair {
    uint32_t zlib, castagnoli;
} crc_pair;

void crc_add(crc_pair *sums, const void *bytes, size_t size);
uint32_t crc_value(crc_pair sums, crc_variant variant);

/* With CRC_NONE, either will do. */
bool crc_matches(crc_pair sums, crc_variant variant, uint32_t value);

/* By any of NGAS's names. "-1" is CRC_NONE. */
bool crc_parse_variant(const char *name, crc_variant *variant);
const char *crc_variant_name(crc_variant variant);

/* Decimal, and negative if Python 2 computed it. */
bool crc_parse(const char *text, uint32_t *value);
