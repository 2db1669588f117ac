/* Random bytes from the kernel. arc4random() would need glibc 2.36. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* At most 256 bytes. */
static inline void random_fill(void *bytes, size_t size)
{
    if (getentropy(bytes, size) != 0)
        abort();
}

static inline uint32_t random_number(void)
{
    uint32_t number;
    random_fill(&number, sizeof number);
    return number;
}
