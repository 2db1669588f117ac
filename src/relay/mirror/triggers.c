#include "relay/mirror/triggers.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "relay/records/catalogue.h"
#include "relay/status/mirror/mirrors.h"

#include <stdlib.h>

static int64_t last_gap(pq *queue)
{
    pq_gap_entry *entries = must_alloc(PQ_GAP_LOG, sizeof *entries);
    size_t count = 0;
    pq_gap_list(queue, entries, &count, NULL);
    while (count && !gap_touches_archives(&entries[count - 1]))
        count--;
    int64_t logged = count ? entries[count - 1].logged : 0;
    free(entries);
    return logged;
}

static bool add_row(void *sum, const catalogue_row *row)
{
    *(uint64_t *)sum += (uint64_t)row->key;
    return true;
}

/* A catalogue that fails is its STORE's to report. */
static uint64_t add_archive(uint64_t sum, const char *path, const char *id)
{
    catalogue *rows;
    if (catalogue_open(path, DATABASE_EXISTING, &rows, NULL) != PQ_OK)
        return sum;
    uint64_t figures[] = {catalogue_tally(rows, CATALOGUE_MISSING),
                          catalogue_tally(rows, CATALOGUE_DAMAGED), 0};
    catalogue_with_id(rows, id, add_row, &figures[2]);
    catalogue_close(rows);
    bool any = figures[0] || figures[1] || figures[2];
    return any ? checksum_seeded(figures, sizeof figures, sum) : sum;
}

mirror_triggers mirror_triggers_read(const worker *self, const char *id)
{
    mirror_triggers found = {.last_gap = last_gap(self->queue)};
    for (size_t i = 0; i < self->config->line_count; i++) {
        const config_line *store = &self->config->lines[i];
        if (!config_mirror_fills(self->line, store))
            continue;
        char *path = catalogue_path(self->config->queue, store->store.directory);
        found.archives = add_archive(found.archives, path, id);
        free(path);
    }
    return found;
}
