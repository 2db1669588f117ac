/* Who may do what, by the ALLOW and ACCEPT lines. Nothing is granted without one. */
#pragma once

#include "net/dns.h"
#include "net/identity.h"
#include "relay/config/config.h"

enum { ACCESS_NAMES = 128 };

/* The names of recent callers. Zero it to start. */
typedef struct access_names {
    struct access_name {
        net_address address;
        dns_query *question;
        int64_t asked;
    } entries[ACCESS_NAMES];
} access_names;

void access_names_close(access_names *names);

/* Sets who->name, if it has one that the resolver gives in time. False: ask again soon. */
bool access_find_name(access_names *names, peer_identity *who, int64_t now);

/* Whether any line admits this peer. It finds who->name first, if some line goes by names. */
admission access_judge(const config *settings, access_names *names, peer_identity *who,
                       int64_t now);

/* The first line of this kind, past `after` (may be NULL), that admits the peer and has some of
 * `feeds` (NULL: any). NULL if there is none. */
const config_line *access_find(const config *settings, config_kind kind, const peer_identity *who,
                               const feed_set *feeds, const config_line *after);

bool access_holds_for(const config_line *allow, const char *name);

/* Widens *selection by each ALLOW line that holds for `name` and admits the peer (NULL: any). */
pq_status access_select_held(const config *settings, const char *name, const peer_identity *who,
                             selector **selection, pq_error *error);

/* What the ACCEPT lines grant this peer of `feeds`, for grant_parse(). The caller frees it. NULL:
 * nothing. */
char *access_accepted(const config *settings, const peer_identity *who, const feed_set *feeds);

/* Whether a line of this kind, other than `own` (may be NULL), has some of these feeds. */
bool access_overlaps(const config *settings, config_kind kind, const feed_set *feeds,
                     const config_line *own);
