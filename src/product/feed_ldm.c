#include "product/feed_ldm.h"

#include "base/bytes.h"
#include "base/text.h"
#include "product/feed.h"

#include <stdio.h>
#include <strings.h>

typedef struct ldm_feed {
    const char *name;
    uint32_t mask;
} ldm_feed;

/* In the order that printing tries them. The aliases, from NONE on, are therefore never printed. */
static const ldm_feed feeds[] = {
    {"ANY", 0xffffffff},       {"EXP", 0x40000000},       {"NXRDSRC", 0x20000000},
    {"NEXRAD2", 0x10000000},   {"NEXRAD3", 0x08000000},   {"NPORT", 0x07c00000},
    {"NOTHER", 0x04000000},    {"NGRAPH", 0x02000000},    {"NPOINT", 0x01000000},
    {"NGRID", 0x00800000},     {"NTEXT", 0x00400000},     {"NIMAGE", 0x00200000},
    {"GEM", 0x00100000},       {"FNMOC", 0x00080000},     {"GPS", 0x00040000},
    {"FAA604", 0x00020000},    {"SATELLITE", 0x00010000}, {"WSI", 0x00008000},
    {"LIGHTNING", 0x00004000}, {"NMC", 0x00003800},       {"FNEXRAD", 0x00002000},
    {"CONDUIT", 0x00001000},   {"GPSSRC", 0x00000800},    {"FSL", 0x000007c0},
    {"FSL5", 0x00000400},      {"FSL4", 0x00000200},      {"FSL3", 0x00000100},
    {"FSL2", 0x00000080},      {"PCWS", 0x00000040},      {"UNIDATA", 0x0000002f},
    {"UNIWISC", 0x00000020},   {"WMO", 0x0000000f},       {"SPARE", 0x00000010},
    {"IDS", 0x00000008},       {"HDS", 0x00000004},       {"DDPLUS", 0x00000003},
    {"DDS", 0x00000002},       {"PPS", 0x00000001},       {"NONE", 0x00000000},
    {"DOMESTIC", 0x00000002},  {"HRS", 0x00000004},       {"INTNL", 0x00000008},
    {"NPS", 0x00000010},       {"MCIDAS", 0x00000020},    {"ACARS", 0x00000040},
    {"PROFILER", 0x00000080},  {"PROFS", 0x000007c0},     {"AFOS", 0x00000800},
    {"NMC1", 0x00000800},      {"NMC2", 0x00001000},      {"NCEPH", 0x00001000},
    {"NMC3", 0x00002000},      {"NLDN", 0x00004000},      {"DIFAX", 0x00010000},
    {"FAA", 0x00020000},       {"604", 0x00020000},       {"NOGAPS", 0x00080000},
    {"SEISMIC", 0x00080000},   {"CMC", 0x00100000},       {"IMAGE", 0x00200000},
    {"TEXT", 0x00400000},      {"GRID", 0x00800000},      {"POINT", 0x01000000},
    {"NBUFR", 0x01000000},     {"BUFR", 0x01000000},      {"GRAPH", 0x02000000},
    {"OTHER", 0x04000000},     {"NNEXRAD", 0x08000000},   {"NEXRAD", 0x08000000},
    {"NEXRD2", 0x10000000},    {"CRAFT", 0x10000000},
};

bool ldm_feed_find(const char *name, uint32_t *mask)
{
    for (size_t i = 0; i < COUNT_OF(feeds); i++) {
        if (strcasecmp(name, feeds[i].name) == 0) {
            *mask = feeds[i].mask;
            return true;
        }
    }
    for (unsigned bit = 0; bit <= 30; bit++) {
        char numbered[8];
        snprintf(numbered, sizeof numbered, "FT%u", bit);
        if (strcasecmp(name, numbered) == 0) {
            *mask = UINT32_C(1) << bit;
            return true;
        }
    }
    return false;
}

const char *ldm_feed_nearest(const char *name)
{
    const char *nearest = feeds[0].name;
    for (size_t i = 1; i < COUNT_OF(feeds); i++)
        if (text_distance(name, feeds[i].name) < text_distance(name, nearest))
            nearest = feeds[i].name;
    return nearest;
}

feed_text feed_show_mask(uint32_t mask)
{
    feed_text out = {"NONE"};
    char *end = out.text;
    for (size_t i = 0; feeds[i].mask; i++) {
        if ((mask & feeds[i].mask) == feeds[i].mask) {
            end = stpcpy(stpcpy(end, end == out.text ? "" : "|"), feeds[i].name);
            mask &= ~feeds[i].mask;
        }
    }
    if (mask)
        stpcpy(stpcpy(end, end == out.text ? "" : "|"), "0x80000000");
    return out;
}
