/* The framing and heading of a WMO bulletin, as the -removewmo option finds them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct span {
    const uint8_t *start, *end;
} span;

static inline size_t span_size(span bytes)
{
    return (size_t)(bytes.end - bytes.start);
}

/* What is left without them; all of it, if it has neither. */
span wmo_body(span bulletin);
