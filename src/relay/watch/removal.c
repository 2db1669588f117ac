#include "relay/watch/removal.h"

#include "base/bytes.h"
#include "base/text.h"
#include "relay/beneath.h"
#include "relay/log.h"
#include "relay/store/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { STEP = 256 };
#define RETRY (10 * SECOND)
#define REMEMBER (7 * DAY)
#define ASIDE LAYOUT_TEMPORARY "removing"

/* A new file may be renamed into place at any moment, so what is unlinked is first moved aside,
 * and looked at there. False, with errno set; EAGAIN: it was another file. */
static bool unlink_exactly(int folder, const char *name, const struct stat *expected)
{
    struct stat moved;
    if (renameat(folder, name, folder, ASIDE) != 0 ||
        fstatat(folder, ASIDE, &moved, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    stamp before = stamp_of(expected), after = stamp_of(&moved);
    if (moved.st_ino == expected->st_ino && stamps_alike(&before, &after))
        return unlinkat(folder, ASIDE, 0) == 0;
    if (renameat2(folder, ASIDE, folder, name, RENAME_NOREPLACE) != 0 && errno != EEXIST)
        renameat(folder, ASIDE, folder, name);
    errno = EAGAIN;
    return false;
}

static bool remove_file(source *from, const ledger_row *row)
{
    struct stat status;
    if (!source_stat(from, row->path, &status))
        return false;
    stamp now = stamp_of(&status);
    bool fit = S_ISREG(status.st_mode) && stamps_equal(&row->seen, &now);
    int fd = fit ? source_open(from, row->path) : -1;
    if (fd >= 0) {
        fit = source_writers_of(from, fd) != WRITERS_SOME;
        close(fd);
    }
    errno = EAGAIN;
    return fit && unlink_exactly(source_folder(from, row->path), beneath_name(row->path), &status);
}

int64_t removal_step(source *from)
{
    int64_t grace = from->options->remove_after, now = clock_wall();
    ledger_row row;
    for (int i = 0; i < STEP; i++) {
        if (grace < 0 || !ledger_first_delivered(from->book, &row))
            return INT64_MAX;
        if (now - row.time < grace)
            return now + MIN(grace - (now - row.time), HOUR);
        if (remove_file(from, &row) || source_is_missing(errno)) {
            log_debug("removed %s", row.path);
            row.state = LEDGER_OUTDATED;
            row.gone = now;
        } else {
            if (errno != EAGAIN) {
                board_set_error(from->self->row, "cannot remove %s/%s: %s",
                                from->options->directory, row.path, strerror(errno));
                log_warn("cannot remove %s/%s: %s", from->options->directory, row.path,
                         strerror(errno));
            }
            row.time = now - grace + RETRY;
        }
        ledger_put(from->book, &row);
    }
    return now;
}

int64_t pruning_step(source *from, char place[PQ_ID_MAX + 1])
{
    int64_t now = clock_wall(), last = ledger_when(from->book, LEDGER_PRUNED);
    if (last <= now && now - last < DAY)
        return last + DAY;
    ledger_row row;
    for (int i = 0; i < STEP; i++) {
        if (!last || !ledger_first_after(from->book, place, &row)) {
            ledger_set_when(from->book, LEDGER_PRUNED, now);
            *place = '\0';
            return now + DAY;
        }
        text_copy(place, PQ_ID_MAX + 1, row.path);
        bool missing = !source_stat(from, row.path, &(struct stat){0}) && source_is_missing(errno);
        if (missing && row.gone && now - row.gone > REMEMBER) {
            ledger_forget(from->book, row.path);
        } else if (missing != (row.gone != 0)) {
            row.gone = missing ? now : 0;
            ledger_put(from->book, &row);
        }
    }
    return now;
}
