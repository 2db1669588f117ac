/* Changes to a catalogue's rows by others than STORE, with the receipts that follow from them: a
 * watched file has one only while its row says that it is whole. */
#pragma once

#include "relay/filing/dot_file.h"
#include "relay/records/receipts.h"

typedef struct amender {
    catalogue *files;
    receipts *receipts; /* NULL if no STORE has used the catalogue */
    char *relay;
    uint8_t archive[ARCHIVE_ID_SIZE];
} amender;

/* Takes over `files`. Closing accepts a zeroed one. */
amender amend_open(catalogue *files);
void amend_close(amender *records);

/* These give false, with nothing done, if STORE has replaced the row since it was read. The first
 * also saves the row's time of check; `file` is what is now at its path. The second is
 * for a file that was given up on purpose, so no mirror fetches it again. */
struct stat;
bool amend_state(amender *records, const catalogue_row *row, catalogue_state state,
                 const struct stat *file);
bool amend_remove(amender *records, const catalogue_row *row);

/* Withdrawals are on disk before the rows change. After a failure, close it. */
pq_status amend_commit(amender *records, pq_error *error);
