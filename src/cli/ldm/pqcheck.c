#include "cli/common/queue_options.h"
#include "cli/ldm/ldm.h"
#include "pq/inspect.h"
#include "pq/upkeep.h"

#include <stdlib.h>

enum { HAS_WRITERS = 3, CORRUPT = 4 };

static pq_status inspect(const char *path, pq_stats *stats, pq_error *error)
{
    pq *queue = NULL;
    pq_status status = cli_open_path(path, false, &queue, error);
    if (status == PQ_OK)
        status = pq_check_indexes(queue, error);
    if (status == PQ_OK)
        status = pq_stat(queue, stats, error);
    pq_close(queue);
    return status;
}

/* Opening a queue recovers it, and only living writers count, so -F has nothing to clear. */
static int run(const ldm_args *args)
{
    char *path = ldm_queue_path(args);
    if (!path)
        return LDM_FAILED;
    pq_stats stats;
    pq_error error;
    pq_status status = inspect(path, &stats, &error);
    bool corrupt = status == PQ_DAMAGED && pq_starts_as_queue(path);
    free(path);
    if (status != PQ_OK)
        return ldm_fail(&error, corrupt ? CORRUPT : LDM_FAILED);
    ldm_log(LDM_INFO, "The writer-counter of the product-queue is %u", stats.writers);
    return stats.writers && !args->flags['F'] ? HAS_WRITERS : 0;
}

const ldm_command pqcheck_ldm = {"pqcheck", "Fq:", "[-F] [-q queue]", 0, run};
