/* Files are read with no lock held, and a finding counts only if its row is still there once the
 * catalogue is locked. STORE holds that lock from a rename until it has replaced the row, so a file
 * that it replaces is never taken for a damaged one.
 *
 * A file that is absent is not recorded at once: a second sweep counts all that are, and a third
 * records them unless they are so many that a mount is the likelier cause. */
#include "relay/audit/rows.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"
#include "product/file_state.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/filing/aside.h"

#include <errno.h>
#include <stdlib.h>

enum { BATCH = 2048 };
#define SAVE_EVERY SECOND

typedef enum verdict { NO_NEWS, WHOLE, DAMAGED, ABSENT, MOVED } verdict;

typedef struct finding {
    catalogue_row *row;
    catalogue_row *next; /* what it is to become, if another relay has written there */
    verdict verdict;
    struct stat file;
    const char *news; /* for job->found() */
} finding;

typedef struct sweep {
    audit_reader *reader;
    amender *records;
    int64_t checked, key; /* of the last row taken */
    int64_t until;        /* rows checked since then are not due */
    bool more;
    finding batch[BATCH];
    size_t count;
    bool any_absent;
    /* Rows that are not missing yet; those of them whose file is absent; rows that still are. */
    uint64_t expected, vanished, known;
} sweep;

typedef verdict examiner(sweep *run, finding *one);

/* A row that seems to have been checked in the future is due: the clock has been set back. */
static bool take_row(void *context, const catalogue_row *row)
{
    sweep *run = context;
    int64_t future = row->checked > run->until ? clock_wall() + SECOND : INT64_MIN;
    bool due = row->checked > future;
    run->checked = due ? row->checked : future;
    run->key = due ? row->key : INT64_MAX;
    if (due)
        run->batch[run->count++] = (finding){.row = catalogue_row_copy(row)};
    run->more = !due || run->count == BATCH;
    return !run->more;
}

/* Deleting these is how a person settles them. */
static bool may_be_deleted(const catalogue_row *row)
{
    return row->state == CATALOGUE_CONFLICT || row->state == CATALOGUE_REJECTED ||
           row->state == CATALOGUE_WAITING;
}

static catalogue_state state_when_whole(const catalogue_row *row)
{
    if (row->state != CATALOGUE_MISSING && row->state != CATALOGUE_DAMAGED)
        return row->state;
    return path_below(VERSIONS_FOLDER, row->path)   ? CATALOGUE_CONFLICT /* never destroyed */
           : path_below(REJECTED_FOLDER, row->path) ? CATALOGUE_REJECTED
                                                    : CATALOGUE_OK;
}

static void save_whole(sweep *run, finding *one)
{
    catalogue_row *row = one->row;
    catalogue_state state = state_when_whole(row);
    if (!amend_state(run->records, row, state, &one->file) ||
        row->mtime == nanoseconds(one->file.st_mtim))
        return;
    row->state = state;
    row->mtime = nanoseconds(one->file.st_mtim);
    catalogue_put(run->records->files, row);
}

/* Rot keeps a file's time. After part= has changed, another relay may have filed a new version. */
static bool is_taken_over(const sweep *run, const finding *one)
{
    return one->file.st_nlink && one->row->mtime != nanoseconds(one->file.st_mtim) &&
           config_leaves_to_others(run->reader->job->settings, &one->row->info);
}

static void save_damaged(sweep *run, finding *one)
{
    if (is_taken_over(run, one)) {
        amend_remove(run->records, one->row);
        return;
    }
    if (!amend_state(run->records, one->row, CATALOGUE_DAMAGED, NULL))
        return;
    one->news = "damaged";
    run->reader->counts->damaged++;
}

static void save_absent(sweep *run, finding *one)
{
    audit_counts *counts = run->reader->counts;
    if (audit_stat(run->reader, one->row->path, &one->file) != ENOENT)
        return;
    if (may_be_deleted(one->row)) {
        amend_remove(run->records, one->row);
    } else if (run->reader->job->forget && amend_remove(run->records, one->row)) {
        one->news = "forgotten";
        counts->forgotten++;
    } else if (amend_state(run->records, one->row, CATALOGUE_MISSING, NULL)) {
        one->news = "missing";
        counts->missing++;
    }
}

static void save_moved(sweep *run, finding *one)
{
    if (!catalogue_remove(run->records->files, one->row))
        return;
    one->next->checked = one->row->checked;
    catalogue_put(run->records->files, one->next);
}

static pq_status save(sweep *run, finding *first, finding *end, pq_error *error)
{
    static void (*const savers[])(sweep *, finding *) = {[WHOLE] = save_whole,
                                                         [DAMAGED] = save_damaged,
                                                         [ABSENT] = save_absent,
                                                         [MOVED] = save_moved};
    const audit_job *job = run->reader->job;
    audit_reader_forget(run->reader);
    for (finding *one = first; one < end; one++) {
        if (one->verdict == NO_NEWS)
            continue;
        catalogue_lock(run->records->files);
        if (!job->quick) /* above `until`, so that this sweep does not meet it again */
            one->row->checked = MAX(MAX(clock_wall(), run->until + 1), one->row->filed);
        savers[one->verdict](run, one);
    }
    pq_status status = amend_commit(run->records, error);
    for (finding *one = first; status == PQ_OK && one < end; one++)
        if (one->news)
            job->found(job->context, one->news, one->row->path);
    return status;
}

static pq_status examine_batch(sweep *run, examiner *examine, pq_error *error)
{
    finding *one = run->batch, *unsaved = one, *end = one + run->count;
    for (int64_t saved = clock_steady(); one < end && !run->reader->stopped; one++) {
        if (clock_steady() - saved >= SAVE_EVERY) {
            pq_status status = save(run, unsaved, one, error);
            if (status != PQ_OK)
                return status;
            unsaved = one;
            saved = clock_steady();
        }
        one->verdict = examine(run, one);
        audit_pace(run->reader, 0, 1);
    }
    return save(run, unsaved, one, error);
}

static pq_status sweep_rows(sweep *run, examiner *examine, int64_t spare, pq_error *error)
{
    pq_status status = PQ_OK;
    run->checked = run->key = INT64_MIN;
    run->until = clock_wall() - spare;
    do {
        run->more = false;
        catalogue_by_check(run->records->files, run->checked, run->key, take_row, run);
        status = examine_batch(run, examine, error);
        while (run->count) {
            free(run->batch[--run->count].row);
            free(run->batch[run->count].next);
        }
    } while (status == PQ_OK && run->more && !run->reader->stopped);
    return status;
}

/* Relays that share a bucket keep promise 9 by what each object says of itself. So one that is
 * whole by its own account is our file's later version, or has put our file under .versions. */
static verdict follow_other_relay(sweep *run, finding *one, const pq_info *read)
{
    const object_status *object = &run->reader->object;
    catalogue_row next = *one->row;
    next.shared = object->shared;
    if ((read && !hashes_agree(read, &object->info)) ||
        object->info.size != (uint64_t)one->file.st_size)
        return DAMAGED;
    if (hashes_agree(&object->info, &next.info) ||
        (catalogue_same_file(&object->info, &next.info) &&
         (object->info.version > next.info.version || object->info.created >= next.info.created))) {
        next.info = object->info;
        next.mtime = nanoseconds(one->file.st_mtim);
        next.state = state_when_whole(&next);
        one->next = catalogue_row_copy(&next);
        return MOVED;
    }
    char *kept = aside_version_path(next.path, &next.info);
    struct stat status;
    int cause = shelf_stat(run->reader->in, kept, &status);
    next.path = kept;
    next.state = CATALOGUE_CONFLICT;
    next.shared = one->row->shared;
    next.mtime = cause ? 0 : nanoseconds(status.st_mtim);
    one->next = catalogue_row_copy(&next);
    free(kept);
    return !cause ? MOVED : cause == ENOENT ? DAMAGED : NO_NEWS;
}

/* A file that was missing or damaged is whole again only by its digest. */
static verdict check_file(sweep *run, finding *one)
{
    const catalogue_row *row = one->row;
    bool quick = run->reader->job->quick && row->state != CATALOGUE_MISSING;
    pq_info read = {.digest_kind = row->info.digest_kind};
    int cause = quick ? audit_stat(run->reader, row->path, &one->file)
                      : audit_read(run->reader, row->path, &one->file, &read);
    if (cause == ECANCELED)
        return NO_NEWS;
    run->reader->counts->checked++;
    run->any_absent |= cause == ENOENT;
    if (cause == EIO || cause == EBADMSG || cause == EUCLEAN) /* the disk has noticed it too */
        return DAMAGED;
    if (cause && cause != ENOENT)
        audit_note_unreadable(run->reader, row->path, cause);
    if (cause)
        return NO_NEWS;
    const object_status *object = &run->reader->object;
    if (object->is_described && !metadata_is_of(object, &row->info) && *row->info.origin &&
        (!hashes_agree(&object->info, &row->info) || row->mtime != nanoseconds(one->file.st_mtim)))
        return follow_other_relay(run, one, quick ? NULL : &read);
    if ((uint64_t)one->file.st_size != row->info.size)
        return DAMAGED;
    if (quick)
        return row->state == CATALOGUE_DAMAGED || row->mtime != nanoseconds(one->file.st_mtim)
                   ? DAMAGED
                   : NO_NEWS;
    return memcmp(read.digest, row->info.digest, digest_size(&read)) == 0 ? WHOLE : DAMAGED;
}

static verdict count_absent(sweep *run, finding *one)
{
    if (may_be_deleted(one->row))
        return NO_NEWS;
    bool known = one->row->state == CATALOGUE_MISSING;
    run->expected += !known;
    int cause = audit_stat(run->reader, one->row->path, &one->file);
    if (cause == ECOMM)
        audit_note_unreadable(run->reader, one->row->path, cause);
    if (cause == ENOENT)
        ++*(known ? &run->known : &run->vanished);
    return NO_NEWS;
}

/* No more than were counted, since a mount may go meanwhile. */
static verdict record_absent(sweep *run, finding *one)
{
    if (audit_stat(run->reader, one->row->path, &one->file) != ENOENT)
        return NO_NEWS;
    if (may_be_deleted(one->row))
        return audit_stat(run->reader, DOT_FILE, &one->file) == 0 ? ABSENT : NO_NEWS;
    if (one->row->state == CATALOGUE_MISSING)
        return ABSENT;
    if (!run->vanished)
        return NO_NEWS;
    run->vanished--;
    return ABSENT;
}

/* One file that is absent among others that are there does not look like a mount. */
static bool suspects_mount(const sweep *run)
{
    return !run->reader->job->lost && run->vanished * 10 > run->expected &&
           (run->vanished > 1 || run->expected == 1);
}

/* For `status`, which cannot tell these from the rows. */
static void note_doubt(sweep *run, const char *name, uint64_t count)
{
    if (!run->reader->stopped && catalogue_number(run->records->files, name) != (int64_t)count)
        catalogue_set_number(run->records->files, name, (int64_t)count);
}

static pq_status settle_absent(sweep *run, pq_error *error)
{
    run->any_absent |= catalogue_number(run->records->files, CATALOGUE_DOUBTED) > 0;
    pq_status status = run->any_absent ? sweep_rows(run, count_absent, 0, error) : PQ_OK;
    if (status != PQ_OK || run->reader->stopped)
        return status;
    bool doubted = suspects_mount(run);
    if (run->any_absent && !doubted && (status = sweep_rows(run, record_absent, 0, error)) != PQ_OK)
        return status;
    note_doubt(run, CATALOGUE_DOUBTED, doubted ? run->vanished : 0);
    if ((status = amend_commit(run->records, error)) != PQ_OK || !doubted)
        return status;
    run->reader->counts->missing += run->vanished + run->known;
    return error_set(error, PQ_BUSY,
                     "%s of the %s files in %s seem missing, and none has been recorded so; is it "
                     "mounted? If they are gone, run audit --lost",
                     show_count(run->vanished).text, show_count(run->expected).text,
                     run->reader->job->line->store.directory);
}

pq_status audit_rows(audit_reader *reader, amender *records, pq_error *error)
{
    sweep *run = must_alloc(1, sizeof *run);
    run->reader = reader;
    run->records = records;
    uint64_t unreadable = reader->counts->unreadable;
    pq_status status = sweep_rows(run, check_file, reader->job->spare, error);
    if (status == PQ_OK && !reader->job->quick)
        note_doubt(run, CATALOGUE_UNREADABLE, reader->counts->unreadable - unreadable);
    if (status == PQ_OK)
        status = amend_commit(records, error);
    if (status == PQ_OK && !reader->stopped)
        status = settle_absent(run, error);
    free(run);
    return status;
}
