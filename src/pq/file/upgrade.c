#include "pq/file/upgrade.h"

#include "base/error.h"
#include "base/io.h"
#include "pq/file/attach.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/sync/internal.h"
#include "product/segment.h"

/* With the attach lock, under which every opener reads the format. One write within one sector
 * changes it, so neither a kill nor a power cut leaves half. */
static pq_status write_format(pq *queue, bool arrival, pq_error *error)
{
    if (((const file_header *)queue->map)->identity.format == QUEUE_FORMAT)
        return PQ_OK;
    const shared_handle *old = handles_find_release_1(queue);
    if (old)
        return error_set(error, arrival ? PQ_BUSY : PQ_TOO_BIG,
                         "the queue %s cannot take segments while pid %d, a program of release 1, "
                         "has it open: upgrade that program, or stop it",
                         queue->path, old->pid);
    file_identity identity = queue->identity;
    identity.format = QUEUE_FORMAT;
    identity.check = identity_check(&identity);
    return pwrite_all(queue->fd, &identity, sizeof identity, 0)
               ? PQ_OK
               : error_system(error, "cannot write to the queue %s", queue->path);
}

pq_status upgrade_format(pq *queue, bool arrival, pq_error *error)
{
    if (queue->upgraded)
        return PQ_OK;
    pq_status status = attach_lock_await(queue, error);
    if (status != PQ_OK)
        return status;
    sigset_t signals;
    stops_defer(&signals);
    status = write_format(queue, arrival, error);
    attach_unlock(queue->fd);
    stops_allow(&signals);
    /* Each handle syncs, since whoever wrote the format may have died before it could. */
    if (status == PQ_OK && (status = sync_flush(queue, error)) == PQ_OK)
        queue->upgraded = true;
    return status;
}

pq_status upgrade_for(pq *queue, const pq_info *info, bool arrival, uint8_t *reason,
                      pq_error *error)
{
    *reason = product_is_counted(info) ? 0 : SLOT_UNCOUNTED;
    return product_is_reserved(info) ? upgrade_format(queue, arrival, error) : PQ_OK;
}
