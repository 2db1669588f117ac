#include "relay/records/id_summary.h"

#include <stddef.h>

enum { RUN_BYTES = 6, BITS = 8 * sizeof(id_summary) };

typedef struct runs {
    const char *text;
    size_t read;
    uint64_t last;
    uint32_t bits[2]; /* those that stand for the last run */
} runs;

static bool next_run(runs *at)
{
    do {
        uint8_t byte = (uint8_t)at->text[at->read++];
        if (!byte)
            return false;
        if (byte >= 'A' && byte <= 'Z')
            byte += 'a' - 'A';
        at->last = at->last << 8 | byte;
    } while (at->read < RUN_BYTES);
    uint64_t hash = (at->last & ((UINT64_C(1) << 8 * RUN_BYTES) - 1)) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    at->bits[0] = (uint32_t)(hash >> 32) % BITS;
    at->bits[1] = (uint32_t)hash % BITS;
    return true;
}

void id_summary_add(id_summary *summary, const char *id)
{
    for (runs at = {.text = id}; next_run(&at);)
        for (size_t i = 0; i < 2; i++)
            summary->bits[at.bits[i] / 8] |= (uint8_t)(1 << at.bits[i] % 8);
}

bool id_summary_may_have(const id_summary *summary, const char *text)
{
    for (runs at = {.text = text}; next_run(&at);)
        for (size_t i = 0; i < 2; i++)
            if (!(summary->bits[at.bits[i] / 8] >> at.bits[i] % 8 & 1))
                return false;
    return true;
}
