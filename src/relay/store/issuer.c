#include "relay/store/issuer.h"

#include "base/alloc.h"
#include "product/description.h"
#include "relay/filing/group.h"
#include "relay/records/receipts.h"

#include <stdlib.h>
#include <string.h>

struct issuer {
    const char *relay;
    receipts *store;
};

issuer *issuer_new(const config *settings, pq *queue)
{
    issuer *issuing = must_alloc(1, sizeof *issuing);
    *issuing = (issuer){settings->name, receipts_open(settings->queue, queue)};
    return issuing;
}

void issuer_free(issuer *issuing)
{
    receipts_close(issuing->store);
    free(issuing);
}

pq_status issuer_record(void *context, const uint8_t *archive_id, const group *files,
                        pq_error *error)
{
    issuer *issuing = context;
    int64_t now = clock_wall();
    for (const group_file *file = files->files; file < files->files + files->file_count; file++) {
        if (!product_is_watched(&file->info) || file->outcome == FILE_REJECTED ||
            file->outcome == FILE_STALE || file->outcome == FILE_HELD)
            continue;
        receipt entry = receipt_about(RECEIPT_FILED, &file->info, issuing->relay);
        memcpy(entry.archive, archive_id, sizeof entry.archive);
        entry.time = now;
        entry.inode = file->inode;
        entry.ctime = file->ctime;
        receipts_issue(issuing->store, &entry);
    }
    return receipts_commit(issuing->store, error);
}
