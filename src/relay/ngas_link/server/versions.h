/* An id's versions, as NGAS counts them: 1, 2, 3. The index says which bytes each number stands
 * for, and the catalogues where those are now. An upload is numbered before it is answered; any
 * other file when it is first asked about. */
#pragma once

#include "ngas/document.h"
#include "relay/ngas_link/server/desk.h"

typedef struct ngas_version {
    ngas_entry *entry;
    const catalogue_row *row; /* the best copy of its bytes; NULL if no archive lists one */
    const config_line *store; /* of that row */
} ngas_version;

typedef struct version_list {
    ngas_version *all; /* by number */
    size_t count;
    struct filed_copy *copies;
    size_t copy_count;
} version_list;

/* Fills a zeroed list. It is sound, and may be shown, only if desk_give() then succeeds. */
void versions_find(desk *at, const config *settings, const char *id, version_list *found);
void versions_clear(version_list *found);

/* The one with this number; or with 0, the latest. NULL if there is none. */
ngas_version *versions_choose(const version_list *found, int64_t number);

/* Moves it on to the next best copy of its bytes. False if there is none. */
bool versions_next_copy(const version_list *found, ngas_version *version);

/* It rises whenever a catalogue gains a row of the id. */
int64_t versions_mark(const version_list *found);

/* Whether an archive has it, as far as its catalogue knows: perhaps damaged, but not missing. */
bool version_is_filed(const ngas_version *version);

enum { NGAS_TYPE_SIZE = 128 };

/* The result borrows from `version` and `type`. */
ngas_file version_describe(const ngas_version *version, char type[NGAS_TYPE_SIZE]);
