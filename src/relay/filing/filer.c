#include "relay/filing/filer.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"
#include "product/description.h"
#include "product/file_state.h"
#include "product/hasher.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/set_list.h"
#include "relay/filing/archive.h"
#include "relay/filing/archive_flag.h"
#include "relay/filing/direct_io.h"
#include "relay/filing/dot_file.h"
#include "relay/filing/object_file.h"
#include "relay/filing/shelf.h"
#include "relay/filing/sparse.h"
#include "relay/s3/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#define GROUP_BYTES (256 * MIB)
#define GROUP_MEMORY (32 * MIB)
#define SLICE (256 * KIB)     /* summed, then written while it is still in the cache */
#define ROOM_SPARE (64 * KIB) /* for a file's own records */
#define WRITE_AHEAD (4 * MIB) /* the disk starts on each such run at once */

/* The product being written. */
typedef struct current {
    group_file *file; /* NULL: none; otherwise the first unused one of the group */
    bool is_direct, is_sparse, has_mtime, has_mode;
    struct timespec mtime;
    mode_t mode;
    int64_t group_depth, others_depth; /* as in base/privacy.h */
    uint64_t written, started;         /* the second: bytes that the disk has been told of */
} current;

struct filer {
    filer_options options;
    char prefix[24];           /* of its temporary names */
    uint64_t rejected, placed; /* in the groups collected so far */
    bool has_missed;           /* a direct upload could not have its path, so the next are staged */
    archive *place;
    checksum *sum;
    hasher *hashing; /* for the manifest, where the product's digest is no SHA-256 */
    current now;
    direct uncached;
    group groups[2], *writing, *committed;

    pthread_t thread;
    bool has_thread;
    sem_t work;
    int done_fd;
    _Atomic pq_status outcome; /* of the committed group; PQ_AGAIN while the thread has it */
    pq_error failure;
};

static void *publish_groups(void *argument)
{
    filer *files = argument;
    for (;;) {
        while (sem_wait(&files->work) != 0)
            continue;
        if (!files->committed)
            return NULL;
        files->outcome = archive_publish(files->place, files->committed, &files->failure);
        eventfd_write(files->done_fd, 1);
    }
}

static uint32_t owner_on_this_host(const char *owner)
{
    struct utsname host = {0};
    uname(&host);
    return (uint32_t)checksum_seeded(owner, strlen(owner),
                                     checksum_of(host.nodename, strlen(host.nodename)));
}

pq_status filer_open(const filer_options *options, filer **made, pq_error *error)
{
    filer *files = must_alloc(1, sizeof *files);
    files->options = *options;
    files->options.layout = options->layout ? options->layout : "%id";
    snprintf(files->prefix, sizeof files->prefix, TEMPORARY_PREFIX "%08" PRIx32 "-",
             owner_on_this_host(options->owner));
    files->place = archive_new(&files->options);
    files->groups[0].directory = files->groups[1].directory = options->directory;
    files->writing = files->groups;
    sem_init(&files->work, 0, 0);
    files->sum = checksum_new();
    files->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    pq_status status = hasher_new(&files->hashing, error);
    if (!files->sum || files->done_fd < 0)
        status = error_system(error, "cannot start filing");
    if (status == PQ_OK)
        status = thread_start(&files->thread, publish_groups, files, error);
    files->has_thread = status == PQ_OK;
    if (status == PQ_OK)
        *made = files;
    else
        filer_close(files);
    return status;
}

void filer_close(filer *files)
{
    if (!files)
        return;
    filer_abort(files);
    filer_collect(files, true, NULL, NULL);
    group_clear(files->writing);
    if (files->has_thread) {
        sem_post(&files->work);
        pthread_join(files->thread, NULL);
    }
    if (files->done_fd >= 0)
        close(files->done_fd);
    sem_destroy(&files->work);
    hasher_free(files->hashing);
    checksum_free(files->sum);
    archive_free(files->place);
    free(files->uncached.buffer);
    free(files);
}

/* A file that is still on its way has first claim to its name. */
static mode_t mode_for_folder(void *context, const char *path, size_t length)
{
    const filer *files = context;
    if (group_has_path(&files->groups[0], path, length) ||
        group_has_path(&files->groups[1], path, length))
        return 0;
    int64_t depth = 0;
    for (const char *rest = path + length; *rest; rest++)
        depth += *rest == '/';
    return S_IRWXU | (depth > files->now.group_depth ? S_IRWXG : 0) |
           (depth > files->now.others_depth ? S_IRWXO : 0);
}

static bool is_manifest(const filer *files, const char *path)
{
    const char *own = files->options.manifest
                          ? path_below(files->options.directory, files->options.manifest)
                          : NULL;
    return own && strncmp(path, own, strlen(own)) == 0 &&
           (!path[strlen(own)] || path[strlen(own)] == '/');
}

/* The name follows from the signature, so that a second try replaces what a crash left. An adopted
 * file has none. */
static int create_temporary(filer *files, group_file *file, mode_t mode)
{
    uint64_t number = checksum_of(file->info.signature, sizeof file->info.signature);
    if (!*file->info.origin)
        number = checksum_seeded(file->info.id, strlen(file->info.id), number);
    for (;;) {
        const char *name = file->temporary;
        hex_encode(stpcpy(file->temporary, files->prefix), &number, sizeof number);
        int fd = openat(file->folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        if (group_has_temporary(&files->groups[0], name) ||
            group_has_temporary(&files->groups[1], name))
            number++;
        else if (unlinkat(file->folder->fd, name, 0) != 0)
            return -1;
    }
}

static bool lacks_room(const group_folder *folder, uint64_t size)
{
    struct statvfs disk;
    return folder->is_apart && fstatvfs(folder->fd, &disk) == 0 && disk.f_blocks &&
           disk.f_bavail * disk.f_frsize < size + size / 256 + ROOM_SPARE;
}

/* The top may be on the system's own disk, so files that wait there leave it a tenth. */
static bool top_can_spare(const filer *files, uint64_t size)
{
    struct statvfs disk;
    return statvfs(files->options.directory, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize > size + disk.f_blocks / 10 * disk.f_frsize;
}

static bool create_in(filer *files, group_file *file, const char *path)
{
    file->folder = group_folder_for(files->writing, path, mode_for_folder, files);
    if (!file->folder)
        return false;
    uint64_t size = files->now.is_sparse ? 0 : file->info.size;
    if (lacks_room(file->folder, size) && top_can_spare(files, size)) {
        errno = ENOSPC;
        return false;
    }
    return (file->fd = create_temporary(files, file, files->now.has_mode ? 0600 : 0666)) >= 0;
}

static void note_fault(const filer *files, group_file *file, int cause)
{
    if (!group_note_fault(file, cause) && (cause == ENOSPC || cause == EDQUOT) &&
        (!file->folder || file->folder->is_apart) && top_can_spare(files, file->info.size)) {
        file->fault = strerror(cause);
        file->waits = true;
    }
    errno = cause;
}

static bool has_obstacle(const group_file *file)
{
    struct stat status;
    return fstatat(file->folder->fd, path_name(file->path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           !S_ISREG(status.st_mode);
}

static void find_path(const filer *files, group_file *file)
{
    const filer_options *options = &files->options;
    char path[FILED_PATH_MAX];
    file->fault = path_template_expand(options->layout, &file->info, path);
    if (!file->fault && is_manifest(files, path))
        file->fault = "that name is the manifest's";
    if (!file->fault && options->remote)
        file->fault = bucket_key_fault(options->remote, path);
    file->path = must_copy(file->fault ? "" : path);
}

static pq_status create_object(filer *files, group_file *file, const char *run, pq_error *error)
{
    const filer_options *options = &files->options;
    const current *now = &files->now;
    if (options->in_place_only && file->fault)
        return error_set(error, PQ_BUSY, "%s", file->fault);
    mode_t mode = now->has_mode ? S_IFREG | now->mode : 0;
    file->mtime =
        metadata_fit_time(now->has_mtime ? now->mtime
                                         : (struct timespec){file->info.version / SECOND,
                                                             file->info.version % SECOND * 1000});
    bool may_aim = !files->has_missed && !set_summary_of(&file->info, &(set_summary){0});
    if (run ? object_file_adopt(options, file, mode, run)
            : object_file_begin(options, file, mode, may_aim))
        return PQ_OK;
    return error_system(error, "cannot keep track of uploads beside %s", options->catalogue);
}

/* A file that cannot have its path is written at the top. */
static pq_status create_file(filer *files, group_file *file, pq_error *error)
{
    const filer_options *options = &files->options;
    bool made = !file->fault && create_in(files, file, file->path);
    if (!made && !file->fault)
        note_fault(files, file, errno);
    if (options->in_place_only && (file->fault || (made && has_obstacle(file))))
        return error_set(error, PQ_BUSY, "%s",
                         file->fault ? file->fault : "something is in its way");
    if (made || (file->fault && create_in(files, file, "")))
        return PQ_OK;
    if (!file->folder && access(options->directory, F_OK) != 0)
        return error_system(error, "cannot file in %s", options->directory);
    return error_system(error, "cannot create %s/%s", options->directory, file->path);
}

static bool needs_sha256(const filer *files)
{
    return files->options.manifest && files->now.file->info.digest_kind != PQ_SHA256;
}

static int64_t attribute_or_zero(const pq_info *info, const char *key)
{
    int64_t value;
    return attribute_number(info, key, &value) ? value : 0;
}

static void read_attributes(current *now, const pq_info *info, mode_t chosen_mode)
{
    int64_t mtime = 0, mode = chosen_mode;
    now->has_mtime = attribute_number(info, "mtime", &mtime);
    now->mtime.tv_sec = mtime / SECOND - (mtime % SECOND < 0);
    now->mtime.tv_nsec = (mtime % SECOND + SECOND) % SECOND * 1000 +
                         (long)((uint64_t)attribute_or_zero(info, "ns") % 1000);
    now->is_sparse = attribute_or_zero(info, "sparse");
    now->has_mode = chosen_mode || attribute_number(info, "mode", &mode);
    now->mode = (mode_t)(mode & 0777);
    if (!chosen_mode) {
        now->group_depth = attribute_or_zero(info, "no-group");
        now->others_depth = attribute_or_zero(info, "no-others");
    }
}

void filer_abort(filer *files)
{
    if (files->now.file)
        group_drop(files->now.file);
    files->now.file = NULL;
}

static pq_status drop(filer *files, pq_status status)
{
    filer_abort(files);
    return status;
}

static pq_status fail_writing(filer *files, pq_error *error)
{
    error_fill_system(error, "cannot write %s/%s", files->options.directory, files->now.file->path);
    bucket_explain(files->options.remote, error);
    return drop(files, PQ_SYSTEM);
}

/* `run`: the content is in a bucket already, as that run's. */
static pq_status begin(filer *files, const pq_info *info, const char *run, pq_error *error)
{
    if (filer_is_full(files))
        return error_set(error, PQ_BUSY, "the group must be committed first");
    if (!files->writing->file_count) /* folders opened for a failed product may be stale by now */
        group_clear(files->writing);
    if (!files->writing->file_count && !files->options.remote &&
        !archive_flag_set(files->options.directory))
        log_warn(
            "cannot mark %s as an archive, so scour ages its files from their sources' times: %s",
            files->options.directory, strerror(errno));
    current *now = &files->now;
    group_file *file = &files->writing->files[files->writing->file_count];
    *now = (current){.file = file};
    *file = (group_file){.description = must_alloc(1, description_size(info)), .fd = -1};
    description_decode(file->description, description_encode(info, file->description), &file->info);
    memcpy(file->sha256, info->digest, sizeof file->sha256);
    read_attributes(now, info, files->options.mode);
    checksum_reset(files->sum);
    if (needs_sha256(files) &&
        hasher_start(files->hashing, &(pq_info){.signing = PQ_SIGN_GIVEN}, error) != PQ_OK)
        return drop(files, PQ_INVALID);
    find_path(files, file);
    pq_status status = files->options.remote ? create_object(files, file, run, error)
                                             : create_file(files, file, error);
    if (status != PQ_OK || file->object)
        return status == PQ_OK ? PQ_OK : drop(files, status);
    now->is_sparse = now->is_sparse && ftruncate(file->fd, (off_t)info->size) == 0;
    now->is_direct = !now->is_sparse && direct_start(&files->uncached, file->fd, info->size);
    return PQ_OK;
}

pq_status filer_begin(filer *files, const pq_info *info, pq_error *error)
{
    return begin(files, info, NULL, error);
}

static bool write_slice(filer *files, const char *bytes, size_t size)
{
    const current *now = &files->now;
    if (now->file->object)
        return object_file_write(now->file, bytes, size);
    if (now->is_direct)
        return direct_write(&files->uncached, bytes, size);
    return now->is_sparse ? sparse_write(now->file->fd, bytes, size, now->written)
                          : write_all(now->file->fd, bytes, size);
}

pq_status filer_write(filer *files, const void *bytes, size_t size, pq_error *error)
{
    current *now = &files->now;
    for (size_t done = 0, slice; done < size; done += slice) {
        const char *from = (const char *)bytes + done;
        slice = MIN(size - done, SLICE);
        checksum_add(files->sum, from, slice);
        if (needs_sha256(files))
            hasher_add(files->hashing, from, slice);
        if (!write_slice(files, from, slice))
            return fail_writing(files, error);
        now->written += slice;
        if (!now->is_direct && !now->file->object && now->written - now->started >= WRITE_AHEAD) {
            sync_file_range(now->file->fd, (off_t)now->started,
                            (off_t)(now->written - now->started), SYNC_FILE_RANGE_WRITE);
            now->started = now->written;
        }
    }
    return PQ_OK;
}

/* A file system that keeps neither is no reason to stop filing. But NFS writes the file out for
 * these calls, and may report a failed write here. */
static bool is_harmless(int result)
{
    return result == 0 || (errno != EIO && errno != ENOSPC && errno != EDQUOT && errno != ESTALE);
}

static bool set_attributes(const current *now)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, now->mtime};
    struct stat status;
    if ((now->has_mode && !is_harmless(fchmod(now->file->fd, now->mode))) ||
        (now->has_mtime && !is_harmless(futimens(now->file->fd, times))) ||
        fstat(now->file->fd, &status) != 0)
        return false;
    now->file->mtime = nanoseconds(status.st_mtim);
    return true;
}

static pq_status add_to_group(filer *files, pq_error *error)
{
    current *now = &files->now;
    bool is_written = now->file->object ? object_file_end(now->file)
                                        : (!now->is_direct || direct_finish(&files->uncached)) &&
                                              set_attributes(now);
    if (!is_written || !group_add(files->writing))
        return fail_writing(files, error);
    files->writing->has_private |= now->has_mode && !(now->mode & S_IROTH);
    now->file = NULL;
    return PQ_OK;
}

pq_status filer_end(filer *files, pq_error *error)
{
    current *now = &files->now;
    group_file *file = now->file;
    if (now->written != file->info.size || checksum_value(files->sum) != file->info.checksum)
        return drop(files, error_set(error, PQ_DAMAGED, "the bytes for %s fail their checksum",
                                     file->path));
    if (needs_sha256(files)) {
        pq_info hashed = {.digest_kind = PQ_SHA256, .signing = PQ_SIGN_GIVEN};
        if (hasher_finish(files->hashing, &hashed, error) != PQ_OK)
            return drop(files, PQ_SYSTEM);
        memcpy(file->sha256, hashed.digest, sizeof file->sha256);
    }
    return add_to_group(files, error);
}

/* Gives a file the group, access list and mode that its folder has given a new one. */
static bool make_alike(int fd, int model)
{
    static const char list_name[] = "system.posix_acl_access";
    char list[XATTR_SIZE_MAX];
    struct stat wanted, has;
    if (fstat(model, &wanted) != 0 || fstat(fd, &has) != 0 || has.st_dev != wanted.st_dev ||
        (has.st_gid != wanted.st_gid && fchown(fd, (uid_t)-1, wanted.st_gid) != 0))
        return false;
    ssize_t size = fgetxattr(model, list_name, list, sizeof list);
    if (size <= 0)
        fremovexattr(fd, list_name);
    return (size <= 0 || fsetxattr(fd, list_name, list, (size_t)size, 0) == 0) &&
           fchmod(fd, wanted.st_mode & 0777) == 0;
}

/* Puts the file at `path`, which is open as `fd`, in the place of the empty temporary one. */
static bool link_temporary(group_file *file, const char *path, int fd)
{
    char name[sizeof file->temporary + 1];
    int folder = file->folder->fd;
    snprintf(name, sizeof name, "%s+", file->temporary);
    unlinkat(folder, name, 0);
    bool done = linkat(AT_FDCWD, path, folder, name, 0) == 0 && make_alike(fd, file->fd) &&
                renameat(folder, name, folder, file->temporary) == 0;
    if (!done)
        unlinkat(folder, name, 0);
    return done;
}

static pq_status copy_from(filer *files, shelf_file *from, int cause, pq_error *error)
{
    char bytes[64 * KIB];
    pq_status status = PQ_OK;
    uint64_t size = (uint64_t)from->status.st_size;
    for (uint64_t at = 0, step; !cause && status == PQ_OK && at < size; at += step) {
        step = MIN(size - at, sizeof bytes);
        if (!(cause = shelf_read(from, at, bytes, step)))
            status = filer_write(files, bytes, step, error);
    }
    if (!cause)
        return status == PQ_OK ? filer_end(files, error) : status;
    return drop(files, error_set(error, PQ_SYSTEM, "cannot read the copy of %s: %s",
                                 files->now.file->info.id,
                                 shelf_explain((shelf){.remote = from->remote}, cause).message));
}

pq_status filer_copy(filer *files, const char *path, pq_error *error)
{
    shelf_file from;
    int cause = shelf_open((shelf){files->options.directory, files->options.remote}, path, &from);
    pq_status status = copy_from(files, &from, cause, error);
    shelf_close(&from);
    return status;
}

pq_status filer_adopt(filer *files, const pq_info *info, const char *path, pq_error *error)
{
    if (files->options.remote) {
        pq_status status = begin(files, info, path, error);
        return status == PQ_OK ? add_to_group(files, error) : status;
    }
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot read %s", path);
    pq_status status = filer_begin(files, info, error);
    group_file *file = files->now.file;
    if (status == PQ_OK && !needs_sha256(files) && link_temporary(file, path, fd)) {
        close(file->fd);
        file->fd = fd;
        files->now.is_direct = false;
        return add_to_group(files, error);
    }
    shelf_file from = {.fd = fd};
    if (status == PQ_OK)
        status = copy_from(files, &from, fstat(fd, &from.status) == 0 ? 0 : errno, error);
    close(fd);
    return status;
}

bool filer_is_full(const filer *files)
{
    const group *writing = files->writing;
    return writing->file_count == GROUP_FILES || writing->folder_count >= GROUP_FOLDERS ||
           writing->open_count >= GROUP_OPEN || writing->bytes >= GROUP_BYTES ||
           writing->in_memory >= GROUP_MEMORY;
}

bool filer_commit(filer *files)
{
    if (files->committed)
        return false;
    files->committed = files->writing;
    files->writing = files->groups + (files->writing == files->groups);
    files->outcome = PQ_AGAIN;
    sem_post(&files->work);
    return true;
}

int filer_fd(const filer *files)
{
    return files->done_fd;
}

static filer_counts counts_of(const group *filed)
{
    filer_counts counts = {
        .products = filed->file_count, .bytes = filed->bytes, .conflicts = filed->conflicts};
    for (size_t i = 0; i < filed->file_count; i++) {
        counts.rejected += filed->files[i].outcome == FILE_REJECTED;
        counts.held += filed->files[i].outcome == FILE_HELD;
        counts.stale += filed->files[i].outcome == FILE_STALE;
    }
    return counts;
}

pq_status filer_collect(filer *files, bool wait, filer_counts *counts, pq_error *error)
{
    if (!files->committed)
        return PQ_END;
    if (!wait && files->outcome == PQ_AGAIN)
        return PQ_AGAIN;
    while (eventfd_read(files->done_fd, &(eventfd_t){0}) != 0)
        poll(&(struct pollfd){files->done_fd, POLLIN, 0}, 1, -1);
    pq_status status = files->outcome;
    filer_counts filed = status == PQ_OK ? counts_of(files->committed) : (filer_counts){0};
    files->has_missed &= !filed.products;
    for (size_t i = 0; status != PQ_OK && i < files->committed->file_count; i++)
        files->has_missed |= object_file_missed(&files->committed->files[i]);
    files->rejected += filed.rejected;
    files->placed += filed.products - filed.rejected;
    if (status == PQ_OK && counts)
        *counts = filed;
    if (status != PQ_OK) {
        if (error)
            *error = files->failure;
        filer_abort(files);
        group_clear(files->writing);
    }
    group_clear(files->committed);
    files->committed = NULL;
    return status;
}

uint64_t filer_rejected(const filer *files)
{
    return files->rejected;
}

uint64_t filer_placed(const filer *files)
{
    return files->placed;
}

pq_status filer_pace(filer *files, pq_error *error)
{
    pq_status status = filer_collect(files, filer_is_full(files), NULL, error);
    if (status == PQ_OK || status == PQ_END)
        filer_commit(files);
    return status == PQ_END || status == PQ_AGAIN ? PQ_OK : status;
}

pq_status filer_flush(filer *files, pq_error *error)
{
    pq_status status = filer_collect(files, true, NULL, error);
    if (status != PQ_OK && status != PQ_END)
        return status;
    filer_commit(files);
    return filer_collect(files, true, NULL, error);
}

static void sweep_folder(const filer *files, char *top)
{
    FTS *walk = fts_open((char *[]){top, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (strncmp(entry->fts_name, files->prefix, strlen(files->prefix)) == 0)
            unlink(entry->fts_path);
    if (walk)
        fts_close(walk);
}

bool filer_sweep(filer *files)
{
    const filer_options *options = &files->options;
    char *top = dot_file_folder(options->directory, options->catalogue);
    if (!options->remote)
        sweep_folder(files, top);
    bool done = !options->remote || upload_sweep(options->remote, top);
    free(top);
    return done;
}
