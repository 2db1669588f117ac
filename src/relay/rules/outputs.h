/* The files that stay open between products. The least recently used makes way when there are too
 * many. A file is known by its action and the text of its path, as in LDM. */
#pragma once

#include "relay/rules/rule.h"

#include <sys/queue.h>

#define OUTPUT_IDLE_MAX (6 * HOUR)

typedef struct output {
    int fd;
    unsigned options;    /* of the rule that opened it */
    uint64_t sync_group; /* the last that it joined */
    /* The rest belongs to the functions below. */
    rule_action action;
    const char *path;
    int64_t used;
    LIST_ENTRY(output) by_name;
    TAILQ_ENTRY(output) by_use;
} output;

typedef struct outputs outputs;

outputs *outputs_new(size_t most);
void outputs_free(outputs *files);

/* NULL if it is not open. */
output *outputs_find(outputs *files, rule_action action, const char *path);

/* Takes over `fd`. */
output *outputs_add(outputs *files, rule_action action, const char *path, int fd);

void outputs_close(outputs *files, output *file);
void outputs_close_idle(outputs *files);
