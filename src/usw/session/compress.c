#include "usw/session/compress.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdlib.h>
#include <zstd.h>

enum { LEVEL = 1, WORTH_TRYING = 256, PAUSE_MAX = 32 };

void *usw_compress(usw_compressor *compressor, const void *bytes, size_t *size)
{
    if (*size < WORTH_TRYING)
        return NULL;
    if (compressor->paused < compressor->pause) {
        compressor->paused++;
        return NULL;
    }
    if (!compressor->context && !(compressor->context = ZSTD_createCCtx()))
        return NULL;
    size_t room = *size - *size / 32;
    void *squeezed = must_resize(NULL, room, 1);
    size_t result = ZSTD_compressCCtx(compressor->context, squeezed, room, bytes, *size, LEVEL);
    compressor->paused = 0;
    if (ZSTD_isError(result)) {
        compressor->pause = MIN(2 * compressor->pause + 1, PAUSE_MAX);
        free(squeezed);
        return NULL;
    }
    compressor->pause = 0;
    *size = result;
    return must_resize(squeezed, result, 1);
}

void usw_compressor_close(usw_compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
}

const void *usw_expand(usw_expander *expander, usw_blob body, uint64_t raw_size)
{
    if (raw_size > USW_BODY_MAX || !body.size)
        return NULL;
    if (!expander->context && !(expander->context = ZSTD_createDCtx()))
        return NULL;
    if (!expander->buffer)
        expander->buffer = must_resize(NULL, USW_BODY_MAX, 1);
    size_t result =
        ZSTD_decompressDCtx(expander->context, expander->buffer, raw_size, body.bytes, body.size);
    return result == raw_size ? expander->buffer : NULL;
}

void usw_expander_close(usw_expander *expander)
{
    ZSTD_freeDCtx(expander->context);
    free(expander->buffer);
}
