/* An LDM's home folder, and what its registry says; or LDM's default, where that is silent. */
#pragma once

#include "relay/config/config.h"
#include "relay/config/ldm/registry.h"

/* ldmadmin tells its relay, by these variables, which config is the home's, and of -q and -o. */
#define HOME_CONFIG_VARIABLE "PQRELAY_LDM_CONFIG"
#define HOME_QUEUE_VARIABLE "PQRELAY_LDM_QUEUE"
#define HOME_OFFSET_VARIABLE "PQRELAY_LDM_OFFSET"

/* Paths are absolute. */
typedef struct ldm_home {
    char *folder, *registry_file;
    bool has_registry;
    registry values;
    char *host_name;
    char *config, *rules, *data, *scour, *scour_excludes, *log, *metrics;
    char *ldm_queue; /* LDM's own, which is never written */
    pq_limits limits;
    endpoint address;
    uint64_t time_offset, max_latency, insertion_interval; /* seconds */
    uint64_t log_count, log_rotate, metrics_count, check_time, clock_limit, ldm_words;
} ldm_home;

/* $LDMHOME, or else the user's. It needs no registry, but fails for one that is wrong. */
pq_status home_open(ldm_home **opened, pq_error *error);

/* The home of the config that ldmadmin runs (*named), or of one with a registry.xml beside it.
 * For any other, *opened is NULL. */
pq_status home_of_config(const char *path, ldm_home **opened, bool *named, pq_error *error);

void home_free(ldm_home *home); /* accepts NULL */

/* The registry in that folder; for NULL, the one that home_open() reads. The caller frees it. */
char *home_registry_file(const char *folder);

/* Where our queue is, in place of LDM's at `path`: beside it, unless that one is ours. The caller
 * frees it. */
char *home_queue_for(const char *path);

/* A queue's size, where k, M and G are powers of 1000. */
pq_status home_parse_size(const char *text, uint64_t *size, pq_error *error);
