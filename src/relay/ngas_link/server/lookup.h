/* Finds one version of a file, waiting if need be for a STORE to file it. */
#pragma once

#include "relay/ngas_link/server/exchange.h"
#include "relay/ngas_link/server/versions.h"

/* Zero it, and set the first three. */
typedef struct lookup {
    const char *id;
    int64_t number;   /* 0: the latest */
    int64_t patience; /* for an upload that is still to be filed */
    version_list list;
    ngas_version *version; /* NULL if there is none */
    /* An upload that no archive has yet, and that is in the queue: with a STORE still to come to
     * it, or with none that selects it. */
    bool is_awaited, is_passing;
} lookup;

/* After admit_reader(), it finds only what the caller may read. Clear wanted->list afterwards. */
pq_status lookup_run(const exchange *asked, lookup *wanted, pq_error *error);

/* Tries each copy of the version that was found, until one does. PQ_NOT_FOUND if there is none. */
typedef pq_status copy_user(const exchange *asked, const ngas_version *version, void *context,
                            pq_error *error);
pq_status lookup_use(const exchange *asked, lookup *wanted, copy_user *use, void *context,
                     pq_error *error);

/* Drops the versions that the caller may not read. */
void lookup_narrow(const exchange *asked, version_list *list);

/* Admits a reader, and looks up the file that it names in the parameter `key`, and in file_version
 * if that is given. False after a refusal, which it gives if there is no such version. */
bool lookup_asked(exchange *asked, const char *key, lookup *wanted);

/* Says why it cannot be had. Returns false. */
bool lookup_refuse(exchange *asked, const lookup *wanted);

bool line_selects(const config_line *line, const pq_info *info);
bool store_selects(const config_line *line, const pq_info *info); /* false for any other line */
