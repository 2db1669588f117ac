#include "base/bytes.h"
#include "cli/ldm/ldm.h"
#include "pq/upkeep.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>

enum { MEAN_PRODUCT_SIZE = 140000, FEWEST_SLOTS = 16 };

/* -f is accepted, but the file is never sparse: a full disk would crash its users later. */
static int run(const ldm_args *args)
{
    ldm_args given = *args;
    char **operand = args->operands;
    if (*operand && (!given.flags['s'] || args->count == 2))
        given.flags['s'] = *operand++;
    if (*operand)
        given.flags['q'] = *operand;
    uint64_t size;
    if (!given.flags['s'] || home_parse_size(given.flags['s'], &size, NULL) != PQ_OK) {
        ldm_log(LDM_ERROR, "give a size, such as -s 500M (k, M and G are powers of 1000)");
        return LDM_FAILED;
    }
    pq_limits limits = {.size = size, .slots = MAX(size / MEAN_PRODUCT_SIZE, FEWEST_SLOTS)};
    limits.max_product = limits.size;
    if (!ldm_number(args, 'S', &limits.slots))
        return LDM_FAILED;
    char *path = ldm_queue_path(&given);
    if (!path)
        return LDM_FAILED;
    pq_error error;
    pq_status status = args->flags['c'] ? pq_replace(path, &limits, false, &error)
                                        : pq_create(path, &limits, &error);
    if (status == PQ_OK)
        ldm_log(LDM_INFO, "Created %s", path);
    free(path);
    return status == PQ_OK ? 0 : ldm_fail(&error, LDM_FAILED);
}

const ldm_command pqcreate_ldm = {
    "pqcreate", "cfS:s:q:", "[-c] [-f] [-S slots] {-s size [-q queue] | size queue}", 2, run};
