#include "relay/mirror/answer.h"

#include "base/alloc.h"
#include "product/file_read.h"
#include "relay/common/log.h"
#include "relay/mirror/scope.h"

#include <stdlib.h>

/* One FETCH being answered. */
typedef struct search {
    const mirror_request *request;
    outbox *box;
    catalogue_list rows;
    unsigned to_pass;
    const char *fault; /* why the last copy would not do; NULL if it has only gone */
} search;

typedef struct copy {
    shelf in;
    bool is_watched;
    const catalogue_row *row;
    shelf_file content;
} copy;

static bool add_if_asked(void *context, const catalogue_row *row)
{
    search *run = context;
    return mirror_fingerprint(&row->info) != run->request->hash ||
           catalogue_list_add(&run->rows, row);
}

static bool is_left(void *box)
{
    return outbox_is_left(box);
}

/* 0 or an errno: ENOENT for anything but a regular file, and FILE_CHANGED. */
static int open_copy(copy *file, outbox *box)
{
    int cause = shelf_open(file->in, file->row->path, &file->content);
    if (cause)
        return cause;
    bool as_recorded = (uint64_t)file->content.status.st_size == file->row->info.size &&
                       (nanoseconds(file->content.status.st_mtim) == file->row->mtime ||
                        shelf_has_bytes(&file->content, &file->row->info, is_left, box));
    return as_recorded ? 0 : FILE_CHANGED;
}

/* A folder that cannot be looked at counts as closed. */
static privacy privacy_around(const copy *file)
{
    char *path = must_format("%s/%s", file->in.top, file->row->path);
    char *top_end = path + strlen(file->in.top);
    privacy inside = {0};
    for (char *slash = file->in.remote ? NULL : top_end; slash; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        mode_t mode = stat(path, &status) == 0 ? status.st_mode : 0;
        inside = (slash == top_end ? privacy_of_top : privacy_of_folder)(inside, mode);
        *slash = '/';
    }
    free(path);
    return inside;
}

/* A ledger keeps no mode or time as attributes, and nor does the row of an adopted file. */
static void send_description(const copy *file, outbox *box)
{
    pq_info info = file->row->info;
    char *attributes = NULL;
    if (file->is_watched || !*info.origin)
        info.attributes = attributes = must_format(
            "%s%s", attributes_of_file(&file->content.status, privacy_around(file)).text,
            file->is_watched ? info.attributes : "");
    outbox_entry(box, &info);
    free(attributes);
}

static void send_copy(copy *file, uint64_t from, outbox *box)
{
    send_description(file, box);
    for (uint64_t at = from; at < file->row->info.size && !outbox_is_left(box);) {
        size_t size;
        uint8_t *to = outbox_begin(box, 1, &size);
        size = MIN(size, file->row->info.size - at);
        int cause = shelf_read(&file->content, at, to, size);
        if (cause) {
            log_warn("cannot serve %s/%s: %s", file->in.top, file->row->path,
                     shelf_explain(file->in, cause).message);
            outbox_text(box, MIRROR_UNABLE, "the peer cannot read its copy");
            return;
        }
        outbox_end(box, MIRROR_DATA, size);
        at += size;
    }
    outbox_text(box, MIRROR_DONE, "");
}

static const char *fault_of(int cause)
{
    return cause == ENOENT         ? "the peer's copy is missing"
           : cause == FILE_CHANGED ? "the peer's copy is damaged"
                                   : "the peer cannot read its copy";
}

/* True if it has been sent. A source may change or remove its files, but an archive should not. */
static bool try_copy(search *run, copy *file)
{
    if (mirror_row_is_lost(file->row)) {
        run->fault = fault_of(file->row->state == CATALOGUE_MISSING ? ENOENT : FILE_CHANGED);
        return false;
    }
    int cause = open_copy(file, run->box);
    bool sends = !cause && !run->to_pass;
    if (sends)
        send_copy(file, run->request->number, run->box);
    shelf_close(&file->content);
    if (!cause) {
        run->to_pass -= !sends;
        return sends;
    }
    if (file->is_watched && (cause == ENOENT || cause == FILE_CHANGED))
        return false;
    log_warn("cannot serve %s/%s: %s", file->in.top, file->row->path,
             cause == FILE_CHANGED ? "it is not as it was filed"
                                   : shelf_explain(file->in, cause).message);
    run->fault = fault_of(cause);
    return false;
}

pq_status answer_fetch(offer *files, const mirror_request *request, outbox *box, pq_error *error)
{
    search run = {.request = request, .box = box, .to_pass = request->copy};
    pq_status status = PQ_OK;
    bool sent = false;
    for (size_t i = 0; *request->id && i < offer_places(files) && status == PQ_OK && !sent; i++) {
        status = offer_visit(files, i, request->id, request->id, add_if_asked, &run, error);
        for (size_t row = 0; row < run.rows.count && status == PQ_OK && !sent; row++)
            sent = try_copy(&run, &(copy){.in = offer_shelf(files, i),
                                          .is_watched = offer_is_watched(files, i),
                                          .row = run.rows.rows[row]});
        catalogue_list_clear(&run.rows);
    }
    if (status == PQ_OK && !sent)
        outbox_text(box, run.fault ? MIRROR_UNABLE : MIRROR_GONE, run.fault ? run.fault : "");
    return status;
}
