#include "relay/scour/scour.h"
#include "cli/ldm/ldm.h"
#include "relay/config/ldm/home.h"

#include <unistd.h>

static void log_deleted(const char *path)
{
    ldm_log(LDM_INFO, "Deleted %s", path);
}

static int run(const ldm_args *args)
{
    ldm_home *home = ldm_open_home();
    if (!home)
        return LDM_FAILED;
    const char *excludes = access(home->scour_excludes, F_OK) == 0 ? home->scour_excludes : NULL;
    scour_job job = {.file = args->count ? args->operands[0] : home->scour,
                     .base = home->data,
                     .exclude_file = args->flags['e'] ? args->flags['e'] : excludes,
                     .empty_folders = args->flags['d'],
                     .deleted = log_deleted};
    pq_status status = scour_run(&job, &(scour_counts){0});
    home_free(home);
    return status == PQ_OK ? 0 : LDM_FAILED;
}

const ldm_command scour_ldm = {"scour", "de:", "[-d] [-e exclude-file] [conf]", 1, run};
