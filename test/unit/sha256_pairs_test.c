#include "base/bytes.h"
#include "relay/link/ldm/sha256_pairs.h"

#include <openssl/sha.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void any_mix_of_sizes_gets_the_digests_of_openssl(void **state)
{
    (void)state;
    if (!sha256_pairs_available())
        skip();
    static uint8_t bytes[8192];
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)rand_r(&seed);
    for (size_t round = 0, small = 0; round < 600; round++) {
        usw_product products[5] = {0};
        size_t count = round % (COUNT_OF(products) + 1);
        for (size_t i = 0; i < count; i++) {
            size_t size = rand_r(&seed) % 4 ? small++ % 200 : (size_t)rand_r(&seed) % sizeof bytes;
            products[i] = (usw_product){.info.size = size, .content = bytes + sizeof bytes - size};
        }
        sha256_pairs(products, count);
        for (size_t i = 0; i < count; i++) {
            uint8_t wanted[SHA256_DIGEST_LENGTH];
            SHA256(products[i].content, products[i].info.size, wanted);
            assert_memory_equal(products[i].info.digest, wanted, sizeof wanted);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_sizes_gets_the_digests_of_openssl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
