#include "cli/common/paths.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/units.h"
#include "product/file_state.h"
#include "relay/common/path_template.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* So that a file that says "done" comes last. */
static int in_order(const FTSENT **a, const FTSENT **b)
{
    bool a_is_file = (*a)->fts_info == FTS_F, b_is_file = (*b)->fts_info == FTS_F;
    if (a_is_file && b_is_file)
        return ages_compare(age_of((*a)->fts_statp), age_of((*b)->fts_statp));
    return a_is_file != b_is_file ? a_is_file - b_is_file : strcmp((*a)->fts_name, (*b)->fts_name);
}

static FTS *start_walk(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                    in_order);
}

/* An archive's own files, inside a folder that was named, are no data and could not be filed. */
static bool is_passed_over(FTS *walk, FTSENT *entry)
{
    const char *name = entry->fts_name;
    bool is_aside =
        entry->fts_level == 1 && (!strcmp(name, VERSIONS_FOLDER) || !strcmp(name, REJECTED_FOLDER));
    if (is_aside) {
        char *dot_file =
            must_format("%.*s/" DOT_FILE, entry->fts_parent->fts_pathlen, entry->fts_path);
        is_aside = access(dot_file, F_OK) == 0;
        free(dot_file);
    }
    if (is_aside)
        fts_set(walk, entry, FTS_SKIP);
    return is_aside || (entry->fts_level && !strcmp(name, DOT_FILE));
}

static bool report(const path_visitor *visitor, const char *path, const char *cause)
{
    pq_error fault;
    error_fill(&fault, PQ_INVALID, "%.900s: %s", path, cause);
    visitor->fault(visitor->context, fault.message);
    return true;
}

/* For a file that is named by itself: the folders that its path names. */
static privacy privacy_of_path(const char *path)
{
    privacy folders = {0};
    char *folder = must_copy(path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        struct stat status;
        *slash = '\0';
        folders = privacy_of_top(folders, stat(folder, &status) == 0 ? status.st_mode : 0);
    }
    free(folder);
    return folders;
}

/* The walk keeps each folder's status until it has left that folder. */
static privacy privacy_inside(const FTSENT *folder)
{
    mode_t mode = folder->fts_statp->st_mode;
    return folder->fts_level ? privacy_of_folder(privacy_inside(folder->fts_parent), mode)
                             : privacy_of_top((privacy){0}, mode);
}

/* fstat(), once any further change would show in the file's times. */
static bool stat_when_settled(int fd, struct stat *status)
{
    if (fstat(fd, status) != 0)
        return false;
    file_state seen = file_state_of(status);
    int64_t grain = file_state_grain(&seen), age = clock_wall() - seen.ctime / 1000;
    if (age < 0 || age >= grain)
        return true;
    usleep((useconds_t)(grain - age));
    return fstat(fd, status) == 0;
}

static bool visit_file(const FTSENT *entry, size_t root_length, const path_visitor *visitor)
{
    const char *path = entry->fts_path, *id = path;
    if (entry->fts_level > 0)
        id = path + root_length + strspn(path + root_length, "/");
    /* O_NONBLOCK, in case it has become a FIFO since it was seen. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (entry->fts_level ? O_NOFOLLOW : 0));
    struct stat status;
    bool go_on;
    if (fd < 0 || !stat_when_settled(fd, &status)) {
        go_on = report(visitor, path, strerror(errno));
    } else if (!S_ISREG(status.st_mode)) {
        go_on = report(visitor, path, "not a regular file");
    } else {
        privacy folders =
            entry->fts_level ? privacy_inside(entry->fts_parent) : privacy_of_path(path);
        file_attributes attributes = attributes_of_file(&status, folders);
        go_on = visitor->file(visitor->context, fd, &status, &attributes, path, id);
    }
    close_quietly(fd);
    return go_on;
}

static bool visit(const FTSENT *entry, size_t root_length, const path_visitor *visitor)
{
    switch (entry->fts_info) {
    case FTS_F:
        return visit_file(entry, root_length, visitor);
    case FTS_D:
    case FTS_DP:
        return true;
    case FTS_SL:
        return report(visitor, entry->fts_path, "a link inside a folder is not followed");
    case FTS_SLNONE:
        return report(visitor, entry->fts_path, "a link to nothing");
    case FTS_DEFAULT:
    case FTS_DC:
        return report(visitor, entry->fts_path, "not a regular file");
    default:
        return report(visitor, entry->fts_path, strerror(entry->fts_errno));
    }
}

static void report_cut_listing(const path_visitor *visitor, const FTSENT *entry, int cause)
{
    int length = (entry->fts_info == FTS_DP ? entry : entry->fts_parent)->fts_pathlen;
    char *folder = must_format("%.*s", length, entry->fts_path);
    report(visitor, folder, strerror(cause));
    free(folder);
}

bool paths_walk(const char *path, const path_visitor *visitor)
{
    FTS *walk = start_walk(path);
    if (!walk)
        return report(visitor, path, strerror(errno));
    size_t root_length = strlen(path);
    while (root_length > 0 && path[root_length - 1] == '/')
        root_length--;
    bool go_on = true;
    int cut;
    for (FTSENT *entry; go_on && (entry = fts_read_checked(walk, &cut));) {
        if (cut)
            report_cut_listing(visitor, entry, cut);
        go_on = is_passed_over(walk, entry) || visit(entry, root_length, visitor);
    }
    if (go_on && errno)
        report(visitor, path, strerror(errno));
    fts_close(walk);
    return go_on;
}

uint64_t paths_total(const char *path)
{
    FTS *walk = start_walk(path);
    if (!walk)
        return 0;
    uint64_t total = 0;
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (!is_passed_over(walk, entry) && entry->fts_info == FTS_F)
            total += (uint64_t)entry->fts_statp->st_size;
    fts_close(walk);
    return total;
}

pq_status paths_parse_split(const cli_args *args, uint64_t *split, pq_error *error)
{
    const char *text = cli_value(args, "split");
    *split = 0;
    if (text && parse_size(text, split, error) != PQ_OK)
        return PQ_INVALID;
    return text && !*split ? error_set(error, PQ_INVALID, "--split must be more than 0") : PQ_OK;
}
