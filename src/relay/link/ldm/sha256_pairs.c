#include "relay/link/ldm/sha256_pairs.h"

#include "base/bytes.h"

#include <stdlib.h>

#ifdef __x86_64__

#include <cpuid.h>
#include <endian.h>
#include <immintrin.h>

enum { BLOCK = 64, LANES = 2 };

static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

/* The instructions keep the state's words, a to h, in this order. */
enum { F, E, B, A, H, G, D, C };

typedef struct lane {
    uint32_t state[8];
    usw_product *product; /* NULL: it is idle */
    const uint8_t *next;
    size_t blocks; /* at `next`, which is in the content, and then in the tail */
    bool in_tail;
    uint8_t tail[2 * BLOCK];
} lane;

bool sha256_pairs_available(void)
{
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_SHA;
}

#define LOAD(from) _mm_loadu_si128((const void *)(from))
#define EACH_LANE _Pragma("GCC unroll 2") for (size_t n = 0; n < LANES; n++)

__attribute__((target("sha,ssse3"))) static void compress(lane *const lanes[LANES], size_t blocks)
{
    const __m128i swap = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
    __m128i low[LANES], high[LANES], words[LANES][4] = {0};
    for (size_t at = 0; at < blocks * BLOCK; at += BLOCK) {
        EACH_LANE low[n] = LOAD(lanes[n]->state), high[n] = LOAD(lanes[n]->state + 4);
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; i++) {
            EACH_LANE
            {
                __m128i *w = words[n], latest = w[(i + 3) % 4];
                w[i % 4] = i < 4 ? _mm_shuffle_epi8(LOAD(lanes[n]->next + at + 16 * i), swap)
                                 : _mm_sha256msg2_epu32(
                                       _mm_add_epi32(_mm_sha256msg1_epu32(w[i % 4], w[(i + 1) % 4]),
                                                     _mm_alignr_epi8(latest, w[(i + 2) % 4], 4)),
                                       latest);
                __m128i four = _mm_add_epi32(w[i % 4], LOAD(round_constants + 4 * i));
                high[n] = _mm_sha256rnds2_epu32(high[n], low[n], four);
                low[n] = _mm_sha256rnds2_epu32(low[n], high[n], _mm_srli_si128(four, 8));
            }
        }
        EACH_LANE
        {
            uint32_t *state = lanes[n]->state;
            _mm_storeu_si128((void *)state, _mm_add_epi32(low[n], LOAD(state)));
            _mm_storeu_si128((void *)(state + 4), _mm_add_epi32(high[n], LOAD(state + 4)));
        }
    }
}

static void start(lane *self, usw_product *product)
{
    *self = (lane){.state = {[A] = 0x6a09e667,
                             [B] = 0xbb67ae85,
                             [C] = 0x3c6ef372,
                             [D] = 0xa54ff53a,
                             [E] = 0x510e527f,
                             [F] = 0x9b05688c,
                             [G] = 0x1f83d9ab,
                             [H] = 0x5be0cd19},
                   .product = product,
                   .next = product->content,
                   .blocks = product->info.size / BLOCK};
}

static void start_tail(lane *self)
{
    uint64_t size = self->product->info.size;
    memcpy(self->tail, self->next, size % BLOCK);
    self->tail[size % BLOCK] = 0x80;
    self->blocks = size % BLOCK < BLOCK - 8 ? 1 : 2;
    store64(self->tail + self->blocks * BLOCK - 8, htobe64(size * 8));
    self->next = self->tail;
    self->in_tail = true;
}

static void finish(lane *self)
{
    static const uint8_t order[] = {A, B, C, D, E, F, G, H};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        store32(self->product->info.digest + 4 * i, htobe32(self->state[order[i]]));
    self->product = NULL;
}

void sha256_pairs(usw_product *products, size_t count)
{
    lane lanes[LANES] = {0}, spare;
    for (size_t next = 0;;) {
        for (lane *one = lanes; one < lanes + LANES; one++) {
            if (one->product && !one->blocks && one->in_tail)
                finish(one);
            if (!one->product && next < count)
                start(one, &products[next++]);
            if (one->product && !one->blocks)
                start_tail(one);
        }
        lane *first = &lanes[!lanes[0].product], *second = &lanes[1];
        if (!first->product)
            return;
        if (first == second || !second->product)
            second = memcpy(&spare, first, sizeof spare);
        size_t blocks = MIN(first->blocks, second->blocks);
        compress((lane *[]){first, second}, blocks);
        first->next += blocks * BLOCK, second->next += blocks * BLOCK;
        first->blocks -= blocks, second->blocks -= blocks;
    }
}

#else

bool sha256_pairs_available(void)
{
    return false;
}

void sha256_pairs(usw_product *products, size_t count)
{
    (void)products, (void)count;
    abort();
}

#endif
