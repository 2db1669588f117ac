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

typedef struct earlier_word {
    receipt *entry;
    char feed[PQ_FEED_MAX + 1];
    bool found;
} earlier_word;

static bool follow_earlier(void *context, const receipt *said)
{
    earlier_word *word = context;
    receipt *entry = word->entry;
    if (memcmp(said->archive, entry->archive, sizeof said->archive) != 0 ||
        memcmp(said->digest, entry->digest, sizeof said->digest) != 0)
        return true;
    text_copy(word->feed, sizeof word->feed, said->feed);
    entry->feed = word->feed;
    entry->feed_mask = said->feed_mask;
    memcpy(entry->signature, said->signature, sizeof entry->signature);
    word->found = true;
    return false;
}

/* With no file, a withdrawal. A row that was adopted, or came from no watcher, may have been given
 * a receipt in answer to a question, whose feed leads back to the source. */
static void issue(amender *records, const catalogue_row *row, const struct stat *file)
{
    if (!records->receipts)
        return;
    receipt entry =
        receipt_about(file ? RECEIPT_FILED : RECEIPT_WITHDRAWN, &row->info, records->relay);
    entry.time = row->filed;
    memcpy(entry.archive, records->archive, sizeof entry.archive);
    if (file) {
        entry.inode = file->st_ino;
        entry.ctime = nanoseconds(file->st_ctim);
    }
    bool watched = product_is_watched(&row->info);
    earlier_word word = {.entry = &entry};
    if (!watched)
        receipts_find(records->receipts, entry.id, follow_earlier, &word);
    if (watched || word.found || (!file && !*row->info.origin))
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
