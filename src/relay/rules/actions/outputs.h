/* The files that stay open between products. The least recently used makes way when there are too
 * many. A file is known by its action and the text of its path, as in LDM. */
#pragma once

#include "relay/filing/file_sync.h"
#include "relay/rules/match/rule.h"

#include <sys/queue.h>
#include <sys/stat.h>

#define OUTPUT_IDLE_MAX (6 * HOUR)

typedef struct output {
    int fd;
    unsigned options;    /* of the rule that opened it */
    uint64_t sync_group; /* the last that it joined */
    /* The rest belongs to the functions below. */
    rule_action action;
    const char *path;
    enum { DELETION_UNKNOWN, DELETION_UNLINKS, DELETION_RENAMES } deletion;
    int64_t used;
    LIST_ENTRY(output) by_name;
    TAILQ_ENTRY(output) by_use;
} output;

typedef struct outputs outputs;

/* NFS and FUSE may report a failed write only when the file is closed; `syncing` hears of it. */
outputs *outputs_new(size_t most, file_sync *syncing);
void outputs_free(outputs *files);

/* NULL if it is not open. */
output *outputs_find(outputs *files, rule_action action, const char *path);

/* False if it has been deleted, and would swallow what is written. Its path starts at `directory`.
 */
bool output_stat(output *file, int directory, struct stat *status);

/* Takes over `fd`. */
output *outputs_add(outputs *files, rule_action action, const char *path, int fd);

void outputs_close(outputs *files, output *file);
void outputs_close_idle(outputs *files);

/* The permissions that the product's source denies, as a umask. The owner keeps its own. */
mode_t source_umask(const pq_info *info);
