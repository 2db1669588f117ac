#include "relay/watch/overlap.h"

#include "base/alloc.h"
#include "relay/common/path.h"

#include <stdlib.h>

typedef struct overlap {
    struct overlap *next;
    size_t line;
    char *inner;  /* the path of the one directory below the other */
    bool is_ours; /* the inner one is */
    filter paths;
} overlap;

void overlaps_free(watch_tree *tree)
{
    for (overlap *one; (one = tree->overlaps);) {
        tree->overlaps = one->next;
        filter_free(&one->paths);
        free(one->inner);
        free(one);
    }
}

void overlaps_update(watch_tree *tree)
{
    const config *settings = tree->self->config;
    uint64_t fingerprint = config_fingerprint(settings);
    if (fingerprint == tree->overlaps_for)
        return;
    overlaps_free(tree);
    tree->overlaps_for = fingerprint;
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (line->kind != CONFIG_WATCH || line == tree->self->line)
            continue;
        char *ours = path_inside(line->watch.directory, tree->options->directory);
        char *inner = ours ? ours : path_inside(tree->options->directory, line->watch.directory);
        if (!inner)
            continue;
        overlap *one = must_alloc(1, sizeof *one);
        *one = (overlap){.next = tree->overlaps, .line = i, .inner = inner, .is_ours = ours};
        filter_compile(&line->watch, &one->paths, NULL);
        tree->overlaps = one;
    }
}

/* Its id at the other line, for free(); NULL if it is not in that directory. */
static char *id_there(const overlap *other, const char *path)
{
    if (!*other->inner)
        return must_copy(path);
    if (other->is_ours)
        return must_format("%s/%s", other->inner, path);
    const char *below = path_below(other->inner, path);
    return below ? must_copy(below) : NULL;
}

/* A row with no version is of a file that from=now skipped. */
static bool is_done(const config *settings, const config_line *line, const char *id,
                    const file_state *seen)
{
    char *path = ledger_path(settings, line);
    ledger *records = NULL;
    ledger_row row;
    bool done =
        ledger_open(path, DATABASE_EXISTING, &line->watch.confirm, &records, NULL) == PQ_OK &&
        ledger_peek(records, id, &row) && ledger_row_covers(&row, seen) &&
        row.state != LEDGER_QUEUED &&
        (row.safe || !row.version || !config_awaits_receipts(&line->watch));
    ledger_close(records);
    free(path);
    return done;
}

bool overlaps_need(const watch_tree *tree, const ledger_row *file)
{
    const config *settings = tree->self->config;
    bool needed = false;
    for (overlap *other = tree->overlaps; other && !needed; other = other->next) {
        const config_line *line = &settings->lines[other->line];
        other->paths.marker = line->watch.marker; /* a reload frees the one that it had */
        char *id = id_there(other, file->path);
        needed = id && filter_takes(&other->paths, id) && !is_done(settings, line, id, &file->seen);
        free(id);
    }
    return needed;
}
