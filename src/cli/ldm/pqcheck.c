#include "cli/ldm/ldm.h"
#include "pq/inspect.h"
#include "pq/upkeep.h"

enum { HAS_WRITERS = 3, CORRUPT = 4 };

/* Opening a queue recovers it, and only living writers count, so -F has nothing to clear. */
static int run(const ldm_args *args)
{
    pq *queue;
    if (!ldm_open_queue(args, &queue))
        return LDM_FAILED;
    pq_stats stats;
    pq_error error;
    pq_status status = pq_check_indexes(queue, &error);
    if (status == PQ_OK)
        status = pq_stat(queue, &stats, &error);
    pq_close(queue);
    if (status != PQ_OK)
        return ldm_fail(&error, status == PQ_DAMAGED ? CORRUPT : LDM_FAILED);
    ldm_log(LDM_INFO, "The writer-counter of the product-queue is %u", stats.writers);
    return stats.writers && !args->flags['F'] ? HAS_WRITERS : 0;
}

const ldm_command pqcheck_ldm = {"pqcheck", "Fq:", "[-F] [-q queue]", 0, run};
