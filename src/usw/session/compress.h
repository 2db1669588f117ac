/* zstd for the bodies of parcels. Zero a usw_compressor to start. */
#pragma once

#include "usw/session/message.h"

typedef struct usw_compressor {
    struct ZSTD_CCtx_s *context;
    unsigned pause, paused; /* parcels to leave alone, after one that would not shrink */
} usw_compressor;

/* The bytes compressed, from malloc(), with *size set; or NULL where that gains too little. */
void *usw_compress(usw_compressor *compressor, const void *bytes, size_t *size);
void usw_compressor_close(usw_compressor *compressor);

typedef struct usw_expander {
    struct ZSTD_DCtx_s *context;
    void *buffer;
} usw_expander;

/* Reads untrusted bytes. The result lasts until the next call; it is NULL unless they expand to
 * exactly `raw_size`. */
const void *usw_expand(usw_expander *expander, usw_blob body, uint64_t raw_size);
void usw_expander_close(usw_expander *expander);
