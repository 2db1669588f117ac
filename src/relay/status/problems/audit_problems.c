#include "relay/status/problems/audit_problems.h"

#include "base/alloc.h"
#include "relay/records/catalogue.h"

#include <stdlib.h>

/* A catalogue that fails is its STORE's to report. */
static void read_counts(const char *path, counter_entry *worker)
{
    catalogue *files;
    if (catalogue_open(path, DATABASE_EXISTING, &files, NULL) != PQ_OK)
        return;
    worker->files_missing = catalogue_tally(files, CATALOGUE_MISSING) +
                            (uint64_t)catalogue_number(files, CATALOGUE_DOUBTED);
    worker->files_damaged = catalogue_tally(files, CATALOGUE_DAMAGED);
    worker->files_unreadable = (uint64_t)catalogue_number(files, CATALOGUE_UNREADABLE);
    catalogue_close(files);
}

void read_audit_counts(snapshot *look)
{
    for (size_t i = 0; i < look->config->line_count; i++) {
        const config_line *line = &look->config->lines[i];
        const counter_entry *worker =
            line->kind == CONFIG_STORE ? snapshot_worker(look, line->label) : NULL;
        if (!worker)
            continue;
        char *path = catalogue_path(look->config->queue, line->store.directory);
        read_counts(path, &look->entries[worker - look->entries]);
        free(path);
    }
}

void check_audited_files(problems *found, const counter_entry *worker)
{
    if (worker->files_missing || worker->files_damaged || worker->files_unreadable)
        report(found, FAULT, "archive_damaged", worker->name,
               must_copy("check its mount, and run audit, which names them; put them back, or give "
                         "up the missing with audit --forget"),
               "%s has files that failed an audit: %s missing, %s damaged, %s unreadable",
               worker->name, show_count(worker->files_missing).text,
               show_count(worker->files_damaged).text, show_count(worker->files_unreadable).text);
}
