/* Sessions with a relay that need no queue here: fetching, sending files, probing, pinging.
 * Every call blocks. Errors name the relay, the cause and the remedy. Their status is
 * PQ_NOT_FOUND if it could not be reached or went silent, PQ_INVALID if it refused, and
 * PQ_INTERRUPTED if `stopped` said so. */
#pragma once

#include "net/tcp_info.h"
#include "relay/config/config.h"

/* Zero it, and set `where`. */
typedef struct client_target {
    endpoint where;
    link_protocol protocol; /* PROTOCOL_LDM, or else USW is spoken */
    curve_key key;          /* the relay's public key; set it to use CURVE */
    curve_key secret;       /* ours; if it is not set, one is made for the occasion */
    const char *name;       /* shown in the relay's log and status; NULL: the host name */
    unsigned streams;       /* 0: as many as help */
    bool compress;
    timetable rate;
    int64_t timeout; /* of silence; 0: 30 s, or 75 s for an LDM */
    /* May be NULL. Asked after a signal handler has run, and ten times a second. */
    bool (*stopped)(void *context);
    void *context;
} client_target;

/* Opens a session and closes it. `name` (may be NULL) gets the relay's own. */
pq_status link_ping(const client_target *peer, char name[PQ_ORIGIN_MAX + 1], pq_error *error);

typedef struct fetch_selection {
    const char *feeds, *pattern; /* NULL: all */
    int64_t since;               /* insertion time there; 0: the oldest; INT64_MAX: only new ones */
    int64_t until;               /* 0 or INT64_MAX: no limit */
    bool follow; /* wait for more, and ride out outages once there has been one session */
} fetch_selection;

/* Set either `notice`, for descriptions only, or the four that take content. The rest may be NULL.
 * Any result but PQ_OK ends the fetch, and is returned from it. */
typedef struct fetch_hooks {
    /* product->content is NULL. */
    pq_status (*notice)(void *context, const pq_product *product, pq_error *error);
    /* *info lasts until commit, which means that the content is whole and verified, or abort. */
    pq_status (*begin)(void *context, const pq_info *info, pq_error *error);
    pq_status (*write)(void *context, const void *bytes, size_t size, pq_error *error);
    pq_status (*commit)(void *context, pq_error *error);
    void (*abort)(void *context);

    void (*connected)(void *context, const char *relay_name);
    void (*gap)(void *context, const pq_gap *gap);
    /* All that the relay had has come: the time to flush. Never inside a product. */
    pq_status (*caught_up)(void *context, pq_error *error);
    /* How many bytes the relay has yet to pass, selected or not. */
    void (*remaining)(void *context, uint64_t bytes);
    void *context;
    bool segments; /* begin() may be given reserved products; otherwise a cut file is a gap */
} fetch_hooks;

/* Takes products in the relay's order. It moves no hold. */
pq_status link_fetch(const client_target *peer, const fetch_selection *wanted,
                     const fetch_hooks *hooks, pq_error *error);

typedef struct link_upload link_upload;

/* Opens a session that pushes products of `feeds`, and leaves no cursor there. `sent` (may be
 * NULL) hears of content as it leaves, with peer->context. *peer must outlive the upload. */
pq_status link_upload_open(const client_target *peer, const char *feeds,
                           void (*sent)(void *context, uint64_t bytes), link_upload **upload,
                           pq_error *error);

/* From now on, larger files go in segments, if the relay takes those. One that is too big for its
 * queue needs no split: the relay cuts it. */
void link_upload_split(link_upload *upload, uint64_t split);

struct stat;
/* Sends a regular file that is as *file says. *info is as for pq_insert(), and is
 * completed. If link_upload_is_up() after a failure, only this file failed: it is unreadable,
 * changing, too big for the relay, or not accepted by it. */
pq_status link_upload_file(link_upload *upload, pq_info *info, int fd, const struct stat *file,
                           pq_error *error);
bool link_upload_is_up(const link_upload *upload);

/* Returns once all that was sent is on the relay's disk. `duplicates` (may be NULL) counts what
 * it already had. */
pq_status link_upload_finish(link_upload *upload, uint64_t *duplicates, pq_error *error);
void link_upload_close(link_upload *upload); /* accepts NULL */

enum { LINK_PROBE_SECONDS_MAX = 30 };

typedef struct link_probe_result {
    uint64_t bytes; /* that arrived in `elapsed` */
    int64_t elapsed;
    double steady_rate;  /* bytes a second over the second half, past slow start */
    int64_t rtt;         /* of messages on the empty path */
    uint64_t rate_limit; /* the relay's rate= for us, bytes a second; 0: none */
    /* Processor time of the process at each end during `elapsed`, in cores. */
    double sender_cpu, receiver_cpu;
    /* The relay sends if an ALLOW line admits us. If only an ACCEPT line does, we send. */
    bool we_sent;
    unsigned streams;                   /* that joined */
    tcp_figures paths[USW_STREAMS_MAX]; /* as the sender saw them at the end */
} link_probe_result;

/* Moves generated parcels, memory to memory, for `duration` over peer->streams connections. */
pq_status link_probe(const client_target *peer, int64_t duration, link_probe_result *result,
                     pq_error *error);
