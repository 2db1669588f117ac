#include "relay/watch/tree.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/file_system.h"
#include "base/random.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"
#include "relay/filing/medium/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <unistd.h>

/* Whether our own STOREs file into this folder, and only feeds other than the line's. */
static bool is_handed_on(const watch_tree *tree, const struct stat *folder)
{
    const config *settings = tree->self->config;
    bool ours = false, returns = false;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++) {
        struct stat top;
        if (line->kind != CONFIG_STORE || stat(line->store.directory, &top) != 0 ||
            top.st_dev != folder->st_dev || top.st_ino != folder->st_ino)
            continue;
        ours = true;
        returns |= feed_sets_overlap(&line->feed_set, &tree->self->line->feed_set);
    }
    return ours && !returns;
}

/* Opens the next folder on the way to `path`; the top, if none is open. */
static bool descend(watch_tree *tree, const char *path)
{
    open_folder *last = tree->kept_count ? &tree->kept[tree->kept_count - 1] : NULL, next = {0};
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    if (last) {
        size_t size = strcspn(path + last->length, "/");
        char *name = tree->folder + last->length;
        *(char *)mempcpy(name, path + last->length, size) = '\0';
        next = (open_folder){openat(last->fd, name, flags | O_NOFOLLOW),
                             last->depth + 1,
                             last->length + size + 1,
                             last->inside,
                             last->archived,
                             last->archive};
        name[size] = '/';
    } else {
        next.fd = open(tree->options->directory, flags);
    }
    if (next.fd < 0)
        return false;
    struct stat status = {0};
    mode_t mode = fstat(next.fd, &status) == 0 ? status.st_mode : 0;
    next.inside = (last ? privacy_of_folder : privacy_of_top)(next.inside, mode);
    if (faccessat(next.fd, DOT_FILE, F_OK, 0) == 0 && !is_handed_on(tree, &status)) {
        next.archive = next.archive ? next.archive : next.length;
        next.archived = true;
    }
    if (last && last->depth % TREE_KEEP_EVERY)
        close(tree->kept[--tree->kept_count].fd);
    tree->kept[tree->kept_count++] = next;
    return true;
}

int tree_folder(watch_tree *tree, const char *path)
{
    size_t length = (size_t)(path_name(path) - path);
    if (length > sizeof tree->folder) {
        errno = ENAMETOOLONG;
        return -1;
    }
    for (; tree->kept_count; close(tree->kept[--tree->kept_count].fd)) {
        size_t shared = tree->kept[tree->kept_count - 1].length;
        if (shared <= length && memcmp(tree->folder, path, shared) == 0)
            break;
    }
    while (!tree->kept_count || tree->kept[tree->kept_count - 1].length < length)
        if (!descend(tree, path))
            return -1;
    tree->folder_privacy = tree->kept[tree->kept_count - 1].inside;
    return tree->kept[tree->kept_count - 1].fd;
}

bool tree_is_archive(const watch_tree *tree)
{
    return tree->kept[tree->kept_count - 1].archived;
}

/* A folder may well have the name of one above it, but hardly of two. */
bool tree_goes_round(const watch_tree *tree, const char *path)
{
    size_t length = tree->kept[tree->kept_count - 1].archive, repeats = 0;
    for (const char *slash = path; length && (slash = strchr(slash, '/'));)
        repeats += strncmp(++slash, path, length) == 0;
    return repeats >= 2;
}

pq_info tree_describe(const watch_tree *tree, const char *path, uint64_t size, int64_t version)
{
    return (pq_info){.id = path,
                     .feed = tree->feed.name,
                     .feed_mask = tree->feed.mask,
                     .origin = tree->self->config->name,
                     .size = size,
                     .version = version,
                     .digest_kind = tree->options->digest_kind,
                     .signing = tree->options->signing};
}

void tree_note_unseen(watch_tree *tree)
{
    tree->seeing_since = INT64_MAX;
    *tree->pruned_to = '\0';
}

uint64_t tree_new_identity(watch_tree *tree)
{
    if (!tree->identity)
        random_fill(&tree->identity, sizeof tree->identity);
    tree->identity++;
    return MAX(checksum_of(&tree->identity, sizeof tree->identity), 1);
}

void tree_rest(watch_tree *tree)
{
    while (tree->kept_count)
        close(tree->kept[--tree->kept_count].fd);
    tree->device_kind = DEVICE_UNKNOWN; /* its number may go to another */
}

bool tree_stat(watch_tree *tree, const char *path, struct stat *status)
{
    int folder = tree_folder(tree, path);
    return folder >= 0 &&
           fstatat(folder, path_name(path), status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

int tree_open(watch_tree *tree, const char *path)
{
    int folder = tree_folder(tree, path);
    if (folder < 0)
        return -1;
    return openat(folder, path_name(path),
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool tree_is_missing(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

/* One that cannot be asked is trusted least. */
static device_kind device_of(watch_tree *tree, int fd, const struct stat *status)
{
    struct statfs system;
    if (tree->device_kind == DEVICE_UNKNOWN || tree->device != status->st_dev)
        tree->device_kind = fstatfs(fd, &system) != 0 || network_file_system(&system)
                                ? DEVICE_NETWORK
                            : system.f_type == FUSE_SUPER_MAGIC ? DEVICE_FUSE
                                                                : DEVICE_LOCAL;
    tree->device = status->st_dev;
    return tree->device_kind;
}

bool tree_is_remote(watch_tree *tree, int fd, const struct stat *status)
{
    return device_of(tree, fd, status) != DEVICE_LOCAL;
}

void tree_note_folder(watch_tree *tree, int fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && !tree_is_remote(tree, fd, &status))
        return;
    for (size_t i = 0; i < tree->remote_count; i++)
        if (!*tree->remote_folders[i] || path_below(tree->remote_folders[i], path))
            return;
    tree->remote_folders =
        (char **)must_resize((void *)tree->remote_folders, tree->remote_count + 1, sizeof path);
    tree->remote_folders[tree->remote_count++] = must_copy(path);
}

void tree_forget_folders(watch_tree *tree)
{
    while (tree->remote_count)
        free(tree->remote_folders[--tree->remote_count]);
    free((void *)tree->remote_folders);
    tree->remote_folders = NULL;
}

/* A read lease is refused while there is a writer; but NFS and SMB refuse it whenever the server
 * has not delegated the file. One who comes in the moment that it is held raises SIGIO, which the
 * watcher ignores. */
tree_writers tree_writers_of(watch_tree *tree, int fd, const struct stat *status)
{
    device_kind kind = device_of(tree, fd, status);
    if (kind == DEVICE_NETWORK)
        return WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return kind == DEVICE_LOCAL ? WRITERS_NONE : WRITERS_UNKNOWN;
}

static bool note_busy(void *tree)
{
    ((watch_tree *)tree)->self->row->busy_since = (uint64_t)clock_steady();
    return false;
}

bool tree_begins_as_sent(watch_tree *tree, int fd, const ledger_row *row)
{
    pq_info sent = {.size = (uint64_t)row->seen.size, .checksum = row->checksum};
    return shelf_has_bytes(&(shelf_file){.status.st_size = row->seen.size, .fd = fd}, &sent,
                           note_busy, tree);
}

shown_path tree_show(const watch_tree *tree, const char *path)
{
    shown_path out;
    char *whole = must_format("%s/%s", tree->options->directory, path);
    size_t length = strlen(whole), half = sizeof out.text / 2 - 2;
    if (length < sizeof out.text)
        memcpy(out.text, whole, length + 1);
    else
        snprintf(out.text, sizeof out.text, "%.*s...%s", (int)half, whole, whole + length - half);
    free(whole);
    return out;
}

void tree_fault(watch_tree *tree, const char *path, pending_line line, int cause,
                const char *reason)
{
    pending_file *file = pending_add(&tree->waiting, path, line);
    free(file->fault);
    file->fault = must_format("cannot take %s: %s", tree_show(tree, path).text, reason);
    if (line == PENDING_FAULTY || !tree->waiting.counts[PENDING_FAULTY])
        row_set_error(tree->self->row, "%s", file->fault);
    if (file->reported != cause) {
        file->reported = cause;
        tree->self->row->failures++;
        log_warn("%s", file->fault);
    }
    if (tree->waiting.counts[line] > TREE_FILES_MOST && !file->taken) {
        tree->overlooked |= line == PENDING_FAULTY;
        pending_drop(&tree->waiting, file);
    }
}
