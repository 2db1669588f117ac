/* XDR's words and strings, and LDM's description of a product in them. */
#pragma once

#include "base/clock.h"

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>

enum { LDM_ID_MAX = 255, LDM_ORIGIN_MAX = 64 };

/* The last time that LDM can name, in January 2038. In a class it means "no end". */
#define LDM_TIME_END (INT32_MAX * SECOND + SECOND - 1)

/* How many zeros follow `size` bytes. */
static inline size_t xdr_padding(uint64_t size)
{
    return -size % 4;
}

/* These return the end of what they wrote. They check no limit. */
uint8_t *xdr_put_word(uint8_t *to, uint32_t word);
uint8_t *xdr_put_string(uint8_t *to, const char *text);
uint8_t *xdr_put_time(uint8_t *to, int64_t time);
uint8_t *xdr_put_info(uint8_t *to, const pq_info *info);

/* Reads untrusted bytes. Once it is `bad` it stays so, and gives zeros and empty strings. */
typedef struct xdr_reader {
    const uint8_t *at, *end;
    bool bad;
} xdr_reader;

uint32_t xdr_get_word(xdr_reader *from);
void xdr_get_bytes(xdr_reader *from, void *to, size_t size);
void xdr_get_string(xdr_reader *from, char *to, size_t most); /* `to` takes most + 1 bytes */
int64_t xdr_get_time(xdr_reader *from);

/* Sets all of *info, with no digest or checksum. Its version is its creation time. */
void xdr_get_info(xdr_reader *from, pq_info *info, char id[LDM_ID_MAX + 1],
                  char origin[LDM_ORIGIN_MAX + 1]);
