/* How each MIRROR line is doing: what its worker publishes, and what status makes of that. */
#pragma once

#include "relay/status/snapshot.h"

#include <jansson.h>

struct problems;

typedef struct mirror_view {
    endpoint_text peer;
    /* The pass under way. */
    bool is_running;
    int64_t fetching_since; /* by clock_steady(); 0 while it compares */
    uint64_t files_done, files_left, bytes_done, bytes_left;
    /* The last pass that reached its end, if any has. */
    int64_t began, ended;
    uint64_t failed;
    char failed_names[ROW_ERROR_SIZE]; /* the first few, with the reasons */
    /* Why a later one did not; or empty. */
    char error[ROW_ERROR_SIZE];
    bool is_away;
    int64_t next, last_mended_time;
    char last_mended[ROW_NAME_SIZE];
} mirror_view;

void mirror_view_publish(counters *table, counter_row *row, const mirror_view *view);

/* Not so if only a subscriber or a rule has lost by it. */
bool gap_touches_archives(const pq_gap_entry *entry);

bool is_mirror(const counter_entry *worker);
json_t *json_of_mirror(const snapshot *look, const counter_entry *worker);

/* For any worker. */
void check_mirror(struct problems *found, const counter_entry *worker);

/* `remedy`, and before it whether a pass has mended the gap since. For free(). */
char *mirror_remedy(const snapshot *look, const pq_gap_entry *gap, const char *remedy);
