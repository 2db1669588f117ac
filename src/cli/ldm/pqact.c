#include "base/alloc.h"
#include "base/lines.h"
#include "cli/common/run_rules.h"
#include "cli/ldm/ldm.h"
#include "relay/config/ldm/home.h"
#include "relay/rules/check.h"

#include <stdlib.h>

enum { NO_DATA_DIRECTORY = 4 };

int64_t ldm_pqact_stop(const char *rules)
{
    char *path = must_format("%s.state", rules);
    line_reader *lines = NULL;
    int64_t since = INT64_MAX;
    if (lines_open(path, &lines, NULL) == PQ_OK) {
        for (char *line, *end; (line = lines_next(lines));) {
            long double seconds = strtold(line, &end);
            if (end != line && seconds >= 0 && seconds < UINT32_MAX)
                since = (int64_t)(seconds * SECOND + 0.5L) + 1;
        }
    }
    lines_close(lines);
    free(path);
    return since;
}

/* Takes over the table. A single pass over a stated period leaves the position alone. */
static int file_queue(const rules_job *job, rule_table *table)
{
    standalone alone = {.job = *job,
                        .keep_position = !job->once || job->since == FROM_CURSOR,
                        .first_start = ldm_pqact_stop(job->settings.file),
                        .greeting = "Starting Up"};
    pq_error error;
    pq_status status = standalone_run(&alone, table, &error);
    if (status != PQ_OK)
        return ldm_fail(&error, status == PQ_NOT_FOUND ? NO_DATA_DIRECTORY : LDM_FAILED);
    ldm_log(LDM_NOTE, "Exiting");
    return 0;
}

static int load_and_file(const ldm_args *args, rules_job *job)
{
    rule_table *table =
        rules_check_and_load(job->settings.file, job->settings.ldm_words, &(findings){0});
    if (!table) {
        ldm_log(LDM_ERROR, "Error in configuration-file \"%s\"", job->settings.file);
        return LDM_FAILED;
    }
    ldm_log(LDM_INFO, "Successfully read configuration-file \"%s\"", job->settings.file);
    if (!ldm_open_queue(args, &job->queue)) {
        table_free(table);
        return LDM_FAILED;
    }
    int status = file_queue(job, table);
    pq_close(job->queue);
    return status;
}

static int file_in_home(const ldm_args *args, rules_job *job)
{
    ldm_home *home = ldm_open_home();
    if (!home)
        return LDM_FAILED;
    job->settings.file = args->count ? args->operands[0] : home->rules;
    job->settings.directory = must_copy(args->flags['d'] ? args->flags['d'] : home->data);
    job->settings.ldm_words = home->ldm_words;
    int status = load_and_file(args, job);
    free(job->settings.directory);
    home_free(home);
    return status;
}

static int run(const ldm_args *args)
{
    rules_job job = {.settings = {.timeout = RULES_TIMEOUT, .children = RULES_CHILDREN},
                     .since = FROM_CURSOR};
    int64_t interval = SECOND;
    selector *selection;
    if (!ldm_seconds(args, 'i', &interval) || !ldm_seconds(args, 't', &job.settings.timeout) ||
        !ldm_offset(args, &job.since) || !ldm_selection(args, &selection))
        return LDM_FAILED;
    if (args->flags['e'])
        ldm_log(LDM_WARN, "-e (EDEX) is not supported, and is ignored");
    if (!job.settings.timeout)
        job.settings.timeout = RULES_TIMEOUT;
    job.selection = selection;
    job.once = interval == 0;
    job.created_since = job.since == FROM_CURSOR ? 0 : job.since;
    int status = file_in_home(args, &job);
    selector_free(selection);
    return status;
}

const ldm_command pqact_ldm = {"pqact", "d:q:f:p:i:t:o:e",
                               "[-d datadir] [-q queue] [-f feed] [-p pattern] [-i interval] "
                               "[-t timeout] [-o offset] [conf]",
                               1, run};
