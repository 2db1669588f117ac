#include "base/bytes.h"
#include "cli/ldm/ldm.h"
#include "pq/upkeep.h"

#include <ctype.h>
#include <stdlib.h>

enum { MEAN_PRODUCT_SIZE = 140000, FEWEST_SLOTS = 16, PAGE = 4096 };

/* LDM's suffixes are powers of 1000. 0: it is no size. */
static uint64_t read_size(const char *text)
{
    static const char suffixes[] = "kmg";
    char *end;
    uint64_t size = strtoull(text, &end, 10);
    const char *suffix = strchr(suffixes, tolower((unsigned char)*end));
    if (!isdigit((unsigned char)*text) || !suffix || (*end && end[1]))
        return 0;
    for (const char *each = suffixes; *suffix && each <= suffix; each++)
        size = size > UINT64_MAX / 1000 ? 0 : size * 1000;
    return size > INT64_MAX ? 0 : size;
}

/* -f is accepted, but the file is never sparse: a full disk would crash its users later. */
static int run(const ldm_args *args)
{
    ldm_args given = *args;
    char **operand = args->operands;
    if (*operand && (!given.flags['s'] || args->count == 2))
        given.flags['s'] = *operand++;
    if (*operand)
        given.flags['q'] = *operand;
    uint64_t size = given.flags['s'] ? read_size(given.flags['s']) : 0;
    if (!size) {
        ldm_log(LDM_ERROR, "give a size, such as -s 500M (k, M and G are powers of 1000)");
        return LDM_FAILED;
    }
    pq_limits limits = {.size = round_up(size, PAGE),
                        .slots = MAX(size / MEAN_PRODUCT_SIZE, FEWEST_SLOTS)};
    limits.max_product = limits.size;
    if (!ldm_number(args, 'S', &limits.slots))
        return LDM_FAILED;
    char *path = ldm_queue_path(&given);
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
