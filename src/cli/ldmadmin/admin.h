/* The verbs of ldmadmin. Each runs in the home folder, and returns its exit status. */
#pragma once

#include "cli/ldm/ldm.h"
#include "ldm/queue_file.h"
#include "relay/common/log.h"
#include "relay/config/ldm/home.h"

#include <sys/types.h>

typedef struct admin {
    ldm_args args;
    const ldm_home *home;
    const char *config; /* absolute */
    const char *queue;  /* ours */
    pq_limits limits;
} admin;

typedef int admin_verb(const admin *self);

/* server.c */
admin_verb admin_start, admin_stop, admin_restart, admin_isrunning, admin_clean, admin_pqacthup;

typedef struct admin_server {
    pid_t pid;    /* 0: none runs in this home */
    bool is_ldmd; /* it is LDM's own */
} admin_server;

admin_server admin_find_server(const admin *self);

/* False, after saying so, if a server runs. */
bool admin_is_stopped(const admin *self);

/* queue.c */
admin_verb admin_mkqueue, admin_delqueue, admin_queuecheck, admin_watch;

/* checks.c */
admin_verb admin_check, admin_checkinsertion, admin_checktime, admin_vetqueuesize, admin_pqactcheck;

struct pq_stats;
bool admin_queue_stats(const admin *self, struct pq_stats *stats);

/* files.c */
admin_verb admin_newlog, admin_newmetrics, admin_log, admin_tail, admin_config, admin_scour,
    admin_plotmetrics, admin_updategempaktables;

bool admin_make_folder_for(const char *file);

/* Keeps `count` earlier files, as FILE.1 and so on. */
bool admin_rotate(const char *file, uint64_t count);

/* metrics.c */
admin_verb admin_printmetrics, admin_addmetrics;

/* takeover.c: copies what is new in LDM's queue into ours, and has rules and requests go on from
 * where LDM's stopped. It may be repeated after a failure. */
pq_status admin_take_over(const config *settings, pq_error *error);

/* resume.c: sets the cursor of a REQUEST to an LDM. `from` has at least one product. */
pq_status admin_resume_request(const config *settings, const config_line *line,
                               const ldm_queue_file *from, pq *queue, pq_error *error);

/* Says why, and returns LDM_FAILED. */
#define admin_fail(...) (log_error(__VA_ARGS__), LDM_FAILED)
