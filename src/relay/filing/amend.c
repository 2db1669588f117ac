#include "relay/filing/amend.h"

#include "base/text.h"
#include "product/description.h"
#include "product/file_state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

amender amend_open(catalogue *files)
{
    amender records = {.files = files, .relay = catalogue_text(files, CATALOGUE_RELAY)};
    char *id = catalogue_text(files, CATALOGUE_ARCHIVE);
    char *queue = catalogue_text(files, CATALOGUE_QUEUE);
    if (records.relay && queue && id && hex_decode(records.archive, sizeof records.archive, id))
        records.receipts = receipts_open(queue, NULL);
    free(id);
    free(queue);
    return records;
}

void amend_close(amender *records)
{
    catalogue_close(records->files);
    receipts_close(records->receipts);
    free(records->relay);
    *records = (amender){0};
}

static bool has_receipt(catalogue_state state)
{
    return state == CATALOGUE_OK || state == CATALOGUE_CONFLICT;
}

/* With no file, a withdrawal. */
static void issue(amender *records, const catalogue_row *row, const struct stat *file)
{
    if (!records->receipts || !attribute_text(&row->info, "file", &(size_t){0}))
        return;
    receipt entry =
        receipt_about(file ? RECEIPT_FILED : RECEIPT_WITHDRAWN, &row->info, records->relay);
    entry.time = row->filed;
    memcpy(entry.archive, records->archive, sizeof entry.archive);
    if (file) {
        entry.inode = file->st_ino;
        entry.ctime = nanoseconds(file->st_ctim);
    }
    receipts_issue(records->receipts, &entry);
}

bool amend_state(amender *records, const catalogue_row *row, catalogue_state state,
                 const struct stat *file)
{
    if (state == row->state)
        return catalogue_note_check(records->files, row);
    catalogue_row changed = *row;
    changed.state = state;
    if (!catalogue_update(records->files, &changed))
        return false;
    if (has_receipt(state) != has_receipt(row->state))
        issue(records, row, has_receipt(state) ? file : NULL);
    return true;
}

bool amend_remove(amender *records, const catalogue_row *row)
{
    if (!catalogue_remove(records->files, row))
        return false;
    catalogue_forget(records->files, &row->info);
    if (has_receipt(row->state))
        issue(records, row, NULL);
    return true;
}

pq_status amend_commit(amender *records, pq_error *error)
{
    pq_status status = records->receipts ? receipts_commit(records->receipts, error) : PQ_OK;
    return status == PQ_OK ? catalogue_commit(records->files, error) : status;
}
