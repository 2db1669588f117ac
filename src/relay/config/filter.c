#include "relay/config/filter.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"

#include <stdlib.h>

/* Under which programs write a file, to rename it once it is whole. */
static const char *const temporary_endings[] = {
    ".tmp",        ".temp",       ".part",     ".partial",          ".filepart",
    ".crdownload", ".opdownload", ".download", ".uploading",        ".!qB",
    ".!ut",        ".aria2",      "_.gstmp",   ".lftp-pget-status", "._COPYING_",
    ".inprogress", ".incomplete"};

/* Ours; and those under which NFS and FUSE keep a deleted file while it is open. */
static const char *const hidden_starts[] = {TEMPORARY_PREFIX, ".nfs0", ".fuse_hidden"};

pq_status filter_compile(const config_watch *options, filter *made, pq_error *error)
{
    *made = (filter){.ignoring = !options->ignore   ? IGNORE_USUAL
                                 : *options->ignore ? IGNORE_MATCHING
                                                    : IGNORE_NONE};
    made->marker = options->marker;
    pq_status status = pattern_compile(options->match, 0, &made->match, error);
    return status == PQ_OK ? pattern_compile(options->ignore, 0, &made->ignore, error) : status;
}

void filter_free(filter *paths)
{
    pattern_free(paths->match);
    pattern_free(paths->ignore);
}

static bool is_temporary(const char *file)
{
    size_t length = strlen(file);
    for (size_t i = 0; i < COUNT_OF(temporary_endings); i++) {
        size_t part = strlen(temporary_endings[i]);
        if (length >= part && strcasecmp(file + length - part, temporary_endings[i]) == 0)
            return true;
    }
    return false;
}

bool filter_enters(const filter *paths, const char *folder)
{
    return paths->ignoring != IGNORE_USUAL || (*folder != '.' && !strstr(folder, "/."));
}

/* What an archive keeps for itself, which no other would file. */
static bool is_reserved(const char *file)
{
    return !strcmp(path_name(file), DOT_FILE) || path_below(VERSIONS_FOLDER, file) ||
           path_below(REJECTED_FOLDER, file);
}

static bool ignores(const filter *paths, const char *file)
{
    const char *name = path_name(file);
    for (size_t i = 0; *name == '.' && i < COUNT_OF(hidden_starts); i++)
        if (strncmp(name, hidden_starts[i], strlen(hidden_starts[i])) == 0)
            return true;
    if (paths->ignoring == IGNORE_USUAL)
        return !filter_enters(paths, file) || is_temporary(file);
    return is_reserved(file) ||
           (paths->ignoring == IGNORE_MATCHING && pattern_matches(paths->ignore, file));
}

bool filter_can_mark(const char *name)
{
    char path[FILED_PATH_MAX];
    return !strchr(name, '/') &&
           !path_template_expand("%id", &(pq_info){.id = name, .feed = "", .origin = ""}, path);
}

bool filter_is_marker(const filter *paths, const char *file)
{
    return paths->marker && strcmp(path_name(file), paths->marker) == 0;
}

static bool ignores_folder_of(const filter *paths, const char *file)
{
    char *folder = must_format("%.*s", (int)(path_name(file) - file), file);
    bool ignored = *folder && ignores(paths, folder);
    free(folder);
    return ignored;
}

bool filter_takes(const filter *paths, const char *file)
{
    if (filter_is_marker(paths, file))
        return !ignores_folder_of(paths, file);
    return !ignores(paths, file) && pattern_matches(paths->match, file);
}

/* Every ext4 disk has a lost+found that only root can read. */
bool filter_excuses(const filter *paths, const char *path)
{
    char *folder = must_format("%s/", path);
    bool excused = ignores(paths, path) || ignores(paths, folder) ||
                   (paths->ignoring == IGNORE_USUAL && !strcmp(path_name(path), "lost+found"));
    free(folder);
    return *path && excused;
}
