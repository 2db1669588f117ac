#include "relay/audit/unknown.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "product/description.h"
#include "product/file_state.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 1024 };
#define SAVE_EVERY SECOND

typedef struct search {
    audit_reader *reader;
    catalogue *files;
    catalogue_row *batch[BATCH];
    size_t count;
    int64_t saved;
    char **folders; /* yet to be listed */
    size_t folder_count;
} search;

static bool has_row(search *run, const char *path)
{
    catalogue_row *row = catalogue_at(run->files, path);
    bool found = row;
    free(row);
    return found;
}

/* Under the lock, since STORE may have renamed a file that it has yet to record. */
static pq_status save(search *run, pq_error *error)
{
    const audit_job *job = run->reader->job;
    bool unknown[BATCH];
    size_t count = run->count;
    catalogue_commit(run->files, NULL); /* the next one reports a failure too */
    for (size_t i = 0; i < count; i++) {
        catalogue_lock(run->files);
        if ((unknown[i] = !has_row(run, run->batch[i]->path)) && job->adopt)
            catalogue_put(run->files, run->batch[i]);
    }
    pq_status status = catalogue_commit(run->files, error);
    for (size_t i = 0; i < count; i++) {
        run->reader->counts->unknown += unknown[i] && status == PQ_OK;
        if (unknown[i] && status == PQ_OK && job->adopt) {
            run->reader->counts->adopted++;
            job->found(job->context, "adopted", run->batch[i]->path);
        }
        free(run->batch[i]);
    }
    run->count = 0;
    run->saved = clock_steady();
    return status;
}

/* What a relay keeps there for itself: a manifest, or a queue with the files beside it. */
static bool is_relays_own(const audit_job *job, const char *path)
{
    const char *top = job->line->store.directory, *queue = path_below(top, job->settings->queue);
    if (queue && strncmp(path, queue, strlen(queue)) == 0 &&
        (!path[strlen(queue)] || path[strlen(queue)] == '.'))
        return true;
    for (size_t i = 0; i < job->settings->line_count; i++) {
        const config_line *line = &job->settings->lines[i];
        const char *manifest = line->kind == CONFIG_STORE && line->store.manifest
                                   ? path_below(top, line->store.manifest)
                                   : NULL;
        if (manifest && strcmp(path, manifest) == 0)
            return true;
    }
    return false;
}

static void take_file(search *run, const char *path)
{
    if (!run->reader->job->adopt) /* which may read one file for long */
        database_begin_reading(catalogue_database(run->files));
    if (has_row(run, path) || is_relays_own(run->reader->job, path))
        return;
    catalogue_row row = catalogue_row_blank(path);
    if (config_leaves_to_others(run->reader->job->settings, &row.info))
        return;
    struct stat file = {0};
    int cause = strlen(path) > PQ_ID_MAX  ? ENAMETOOLONG
                : run->reader->job->adopt ? audit_read(run->reader, path, &file, &row.info)
                : run->reader->in.remote  ? 0
                                          : audit_stat(run->reader, path, &file);
    if (cause && cause != ENOENT && cause != ECANCELED)
        audit_note_unreadable(run->reader, path, cause);
    if (cause)
        return;
    row.mtime = nanoseconds(file.st_mtim);
    row.info.created = row.info.version = row.mtime / 1000;
    row.filed = row.checked = clock_wall();
    row.state = path_below(VERSIONS_FOLDER, path)   ? CATALOGUE_REPLACED
                : path_below(REJECTED_FOLDER, path) ? CATALOGUE_REJECTED
                                                    : CATALOGUE_OK;
    /* A kept copy does not say whether it may be destroyed. */
    const object_status *object = &run->reader->object;
    if (run->reader->job->adopt && object->is_described && row.state != CATALOGUE_REPLACED &&
        hashes_agree(&object->info, &row.info)) {
        row.info = object->info;
        row.shared = object->shared;
    }
    run->batch[run->count++] = catalogue_row_copy(&row);
}

/* Takes `path`. */
static void add_folder(search *run, char *path)
{
    run->folders = (char **)must_resize((void *)run->folders, run->folder_count + 1, sizeof path);
    run->folders[run->folder_count++] = path;
}

static void take_entry(search *run, const char *folder, DIR *listing, const struct dirent *entry)
{
    const char *name = entry->d_name;
    if (!strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, DOT_FILE) ||
        !strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)))
        return;
    char *path = must_format("%s%s%s", folder, *folder ? "/" : "", name);
    struct stat file;
    if (entry->d_type == DT_DIR ||
        (entry->d_type == DT_UNKNOWN &&
         fstatat(dirfd(listing), name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(file.st_mode))) {
        add_folder(run, path);
        return;
    }
    take_file(run, path);
    free(path);
}

/* A folder with a dot file of its own is another archive. */
static pq_status list_folder(search *run, const char *folder, pq_error *error)
{
    const char *top = run->reader->job->line->store.directory;
    int fd = safe_path_open(top, folder, strlen(folder), NULL, NULL);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        if (errno != ENOENT || !*folder)
            audit_note_unreadable(run->reader, folder, errno);
        return PQ_OK;
    }
    pq_status status = PQ_OK;
    bool ours = !*folder || faccessat(fd, DOT_FILE, F_OK, 0) != 0;
    while (ours && status == PQ_OK && audit_pace(run->reader, 0, 0)) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry && errno)
            audit_note_unreadable(run->reader, folder, errno);
        if (!entry)
            break;
        take_entry(run, folder, listing, entry);
        if (run->count == BATCH || clock_steady() - run->saved >= SAVE_EVERY)
            status = save(run, error);
    }
    closedir(listing);
    return status;
}

typedef struct listing {
    search *run;
    char *other; /* how the paths of another archive inside this one start; or NULL */
    pq_status status;
    pq_error *error;
} listing;

static bool take_key(void *context, const char *path)
{
    listing *list = context;
    search *run = list->run;
    const char *name = path_name(path);
    if (name != path && !strcmp(name, DOT_FILE) &&
        !(list->other && path_below(list->other, path))) {
        free(list->other);
        list->other = must_format("%.*s", (int)path_folder_length(path), path);
    }
    if (*name && strcmp(name, DOT_FILE) != 0 &&
        strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) != 0 &&
        !(list->other && path_below(list->other, path)))
        take_file(run, path);
    if (run->count == BATCH || clock_steady() - run->saved >= SAVE_EVERY)
        list->status = save(run, list->error);
    return list->status == PQ_OK && audit_pace(run->reader, 0, 0);
}

static pq_status list_bucket(search *run, pq_error *error)
{
    listing list = {.run = run, .error = error};
    if (!object_list(run->reader->in.remote, take_key, &list))
        audit_note_unreadable(run->reader, "", errno);
    free(list.other);
    return list.status;
}

pq_status audit_unknown(audit_reader *reader, catalogue *files, pq_error *error)
{
    search run = {.reader = reader, .files = files, .saved = clock_steady()};
    pq_status status = PQ_OK;
    for (add_folder(&run, must_copy("")); run.folder_count;) {
        char *folder = run.folders[--run.folder_count];
        if (status == PQ_OK && !reader->stopped)
            status =
                reader->in.remote ? list_bucket(&run, error) : list_folder(&run, folder, error);
        free(folder);
    }
    free((void *)run.folders);
    return status == PQ_OK ? save(&run, error) : status;
}
