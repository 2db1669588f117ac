#include "relay/audit/audit.h"

#include "relay/audit/rows.h"
#include "relay/audit/unknown.h"
#include "relay/common/log.h"
#include "relay/filing/archive.h"

#include <errno.h>
#include <stdlib.h>

/* One that a STORE has used stays as it is, since its directory may be an empty mount point. */
static pq_status open_to_adopt(const audit_reader *reader, const char *path, catalogue **files,
                               pq_error *error)
{
    const audit_job *job = reader->job;
    pq_status status = catalogue_open(path, DATABASE_CREATE, files, error);
    if (status == PQ_OK)
        status = catalogue_verify(*files, error);
    if (status == PQ_DAMAGED) {
        log_warn("the catalogue is damaged: keeping it as %s.damaged, and beginning anew", path);
        catalogue_close(*files);
        *files = NULL;
        if ((status = database_set_aside(path, error)) == PQ_OK)
            status = catalogue_open(path, DATABASE_CREATE, files, error);
    }
    if (status != PQ_OK)
        return status;
    char *id = catalogue_text(*files, CATALOGUE_ARCHIVE);
    filer_options options = {.directory = job->line->store.directory,
                             .remote = reader->in.remote,
                             .catalogue = path,
                             .relay = job->settings->name,
                             .queue = job->settings->queue};
    status = id ? PQ_OK : archive_prepare(&options, error);
    free(id);
    return status;
}

/* With no catalogue, an empty one stands in, so that all files count as unknown. */
static pq_status open_to_check(const audit_job *job, const char *path, catalogue **files,
                               bool *lost, pq_error *error)
{
    pq_status status = catalogue_open(path, DATABASE_EXISTING, files, error);
    if (status == PQ_OK)
        *lost = catalogue_number(*files, CATALOGUE_LOST);
    if (status != PQ_NOT_FOUND)
        return status;
    *lost = dot_file_has_listed(job->line->store.directory, path);
    return catalogue_open(NULL, DATABASE_CREATE, files, error);
}

static pq_status check_and_adopt(audit_reader *reader, amender *records, pq_error *error)
{
    const audit_job *job = reader->job;
    pq_status rows = audit_rows(reader, records, error);
    if (job->background || (rows != PQ_OK && (rows != PQ_BUSY || job->adopt)))
        return rows;
    uint64_t unreadable = reader->counts->unreadable;
    pq_status status = audit_unknown(reader, records->files, error);
    if (status != PQ_OK || !job->adopt || reader->stopped)
        return status == PQ_OK ? rows : status;
    if (reader->counts->unreadable == unreadable)
        catalogue_set_number(records->files, CATALOGUE_LOST, 0);
    return database_sync(catalogue_database(records->files), error);
}

pq_status audit_archive(const audit_job *job, audit_counts *counts, pq_error *error)
{
    const char *top = job->line->store.directory;
    char *path = catalogue_path(job->settings->queue, top);
    catalogue *files = NULL;
    bool lost = false;
    audit_reader reader;
    pq_status status = audit_reader_open(&reader, job, counts, error);
    if (status == PQ_OK)
        status = job->adopt ? open_to_adopt(&reader, path, &files, error)
                            : open_to_check(job, path, &files, &lost, error);
    amender records = status == PQ_OK ? amend_open(files) : (amender){.files = files};
    if (status == PQ_OK)
        status = check_and_adopt(&reader, &records, error);
    if (status == PQ_OK && reader.is_cut_off)
        status = error_set(error, PQ_SYSTEM, "%s", shelf_explain(reader.in, ECOMM).message);
    if (status == PQ_OK && reader.stopped)
        status = error_set(error, PQ_INTERRUPTED,
                           "stopped in %s; the next audit begins with what is left", top);
    if (status == PQ_OK && lost && !job->background)
        status = error_set(error, PQ_NOT_FOUND,
                           "the catalogue of %s was lost; audit --adopt rebuilds it", top);
    amend_close(&records);
    audit_reader_close(&reader);
    free(path);
    return status;
}
