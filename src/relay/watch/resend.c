/* A request is a row in the ledger. Touching the ledger's file tells the worker of it. */
#include "relay/config/filter.h"
#include "relay/records/ledger.h"
#include "relay/watch/worker.h"

#include <fcntl.h>
#include <stdlib.h>

static pq_status check_path(const config_line *line, const char *path, bool folder, pq_error *error)
{
    filter paths;
    pq_status status = filter_compile(&line->watch, &paths, error);
    if (status == PQ_OK && !(folder ? filter_enters(&paths, path) : filter_takes(&paths, path)))
        status = error_set(error, PQ_INVALID, "match= or ignore= at %s:%u leaves it out",
                           line->file, line->number);
    filter_free(&paths);
    return status;
}

pq_status watch_ask_resend(const config *settings, const config_line *line, const char *path,
                           bool folder, pq_error *error)
{
    char *file = ledger_path(settings, line);
    ledger *records = NULL;
    pq_status status = check_path(line, path, folder, error);
    if (status == PQ_OK)
        status = ledger_open(file, DATABASE_EXISTING, &line->watch.confirm, &records, error);
    if (status == PQ_NOT_FOUND)
        error_fill(error, status, "nothing has been sent from %s yet: start the relay",
                   line->watch.directory);
    if (status == PQ_OK) {
        ledger_ask_resend(records, path);
        status = ledger_commit(records, error);
    }
    ledger_close(records);
    if (status == PQ_OK && utimensat(AT_FDCWD, file, NULL, 0) != 0)
        status = error_system(error, "cannot touch %s", file);
    free(file);
    return status;
}
