#include "relay/scour/scour.h"
#include "cli/ldm/ldm.h"

#include <stdlib.h>

static void log_deleted(const char *path)
{
    ldm_log(LDM_INFO, "Deleted %s", path);
}

static int run(const ldm_args *args)
{
    char *file = ldm_path(args->operands[0], "etc/scour.conf"), *base = ldm_path(NULL, "var/data");
    scour_job job = {.file = file,
                     .base = base,
                     .exclude_file = args->flags['e'],
                     .empty_folders = args->flags['d'],
                     .deleted = log_deleted};
    pq_status status = scour_run(&job, &(scour_counts){0});
    free(file);
    free(base);
    return status == PQ_OK ? 0 : LDM_FAILED;
}

const ldm_command scour_ldm = {"scour", "de:", "[-d] [-e exclude-file] [conf]", 1, run};
