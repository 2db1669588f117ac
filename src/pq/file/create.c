/* Creating a queue, or one in place of another. */
#include "base/error.h"
#include "base/units.h"
#include "pq/cursor/hold.h"
#include "pq/file/attach.h"
#include "pq/file/map.h"
#include "pq/file/new_file.h"
#include "pq/index/order.h"
#include "pq/upkeep.h"

#include <stdio.h>
#include <stdlib.h>

/* `old` is the queue in the file that is replaced. Either may be NULL. */
static pq_status create(const char *path, const pq_limits *limits, const struct stat *replaced,
                        pq *old, pq_error *error)
{
    pq *queue;
    pq_status status = new_file_make(path, limits, NULL, &queue, error);
    if (status == PQ_OK) {
        if (old)
            holds_log_replacement(old, queue);
        status = new_file_publish(queue, replaced, error);
        handle_free(queue);
    }
    return status;
}

pq_status pq_create(const char *path, const pq_limits *limits, pq_error *error)
{
    struct stat existing;
    if (lstat(path, &existing) == 0)
        return error_set(error, PQ_EXISTS, "%s exists already", path);
    return create(path, limits, NULL, NULL, error);
}

static pq_status refuse(const pq *old, const char *cause, pq_error *error)
{
    return error_set(
        error, PQ_BUSY,
        "the queue %s is not replaced, since %s: keep them with \"pqrelay resize\", or "
        "destroy them with \"pqrelay create -c --force\"",
        old->path, cause);
}

/* With the attach lock kept and nobody else attached, the old queue needs no lock. */
static pq_status replace(pq *old, const pq_limits *limits, const struct stat *file, bool force,
                         pq_error *error)
{
    file_identity identity;
    pq_status status = identity_read(old->fd, old->path, &identity, error);
    if (status == PQ_DAMAGED && !force && identity.format > QUEUE_FORMAT &&
        identity.check == identity_check(&identity))
        return refuse(old, "it is of a later format, and may have products", error);
    if (status == PQ_INVALID)
        return status;
    if (status == PQ_OK)
        status = attach_register(old, error);
    if (status != PQ_OK)
        return force || status == PQ_DAMAGED ? create(old->path, limits, file, NULL, error)
                                             : status;
    pq_lag all = order_after(old, old->marks->evicted.tally);
    if (all.products && !force) {
        char cause[128];
        snprintf(cause, sizeof cause, "it has products (%s, %s)", show_count(all.products).text,
                 show_size(all.bytes).text);
        status = refuse(old, cause, error);
    } else {
        status = create(old->path, limits, file, old, error);
    }
    if (status != PQ_OK)
        attach_seal(old, NULL);
    return status;
}

pq_status pq_replace(const char *path, const pq_limits *limits, bool force, pq_error *error)
{
    struct stat existing;
    if (stat(path, &existing) != 0)
        return pq_create(path, limits, error);
    if (!S_ISREG(existing.st_mode))
        return error_set(error, PQ_INVALID, "%s is not a regular file, so it is not replaced",
                         path);
    char *real = realpath(path, NULL);
    if (!real)
        return error_system(error, "cannot replace %s", path);
    pq *old;
    pq_status status = handle_new(real, NULL, &old, error);
    if (status == PQ_OK) {
        if ((status = attach_enter(old, true, error)) == PQ_OK)
            status = replace(old, limits, &existing, force, error);
        handle_free(old);
    }
    free(real);
    return status;
}
